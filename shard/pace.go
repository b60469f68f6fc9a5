package shard

import "time"

// The service's limits for the polls of one shard.
const (
	callGap        = time.Second / 5
	bytesPerSecond = 2 << 20
)

// pacedFor is how long a reader keeps to the limits after it was throttled.
const pacedFor = time.Minute

// pace decides when a shard is polled next.
type pace struct {
	wanted     time.Time // by the reader
	allowed    time.Time // by the service's limits
	pacedUntil time.Time
}

// called notes a call that began at start, and how many bytes it brought.
func (p *pace) called(start time.Time, bytes int64) {
	p.allowed = start.Add(max(callGap, time.Duration(bytes)*time.Second/bytesPerSecond))
}

func (p *pace) throttled(now time.Time) { p.pacedUntil = now.Add(pacedFor) }

// wait returns how long to wait before the next call.
func (p *pace) wait(now time.Time) time.Duration {
	if now.Before(p.pacedUntil) {
		return later(p.wanted, p.allowed).Sub(now)
	}
	return p.wanted.Sub(now)
}
