package kinesistest

import "time"

const (
	callsPerSecond = 5
	bytesPerSecond = 2 << 20
)

// bucket is what was spent and has not yet drained away. The zero value is empty.
type bucket struct {
	level float64
	at    time.Time
}

func (b *bucket) drain(now time.Time, perSecond float64) {
	b.level = max(0, b.level-max(0, now.Sub(b.at).Seconds())*perSecond)
	b.at = now
}

// admitCall counts one call, unless that would pass the limit.
func (b *bucket) admitCall(now time.Time) bool {
	b.drain(now, callsPerSecond)
	if b.level+1 > callsPerSecond {
		return false
	}
	b.level++
	return true
}

// byteWait is how long until bytes may be read again.
func (b *bucket) byteWait(now time.Time) time.Duration {
	b.drain(now, bytesPerSecond)
	return time.Duration(max(0, b.level/bytesPerSecond-1) * float64(time.Second))
}

// spendBytes charges for an answer. One that is larger than a second's worth
// is paid for in full before the next: 10 MiB close the shard for 5 seconds.
func (b *bucket) spendBytes(n int) {
	if n > bytesPerSecond {
		b.level = max(b.level, bytesPerSecond)
	}
	b.level += float64(n)
}
