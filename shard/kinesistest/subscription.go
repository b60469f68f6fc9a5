package kinesistest

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"slices"
	"time"
)

// subscription is one SubscribeToShard call. The server's mutex guards it.
type subscription struct {
	stream *stream
	shard  *shard
	began  time.Time
	silent bool
	woken  chan struct{}

	cursor    cursor
	lastEvent time.Time
	bytes     bucket
	err       *apiError // what ends it
}

func (sub *subscription) wake() {
	select {
	case sub.woken <- struct{}{}:
	default:
	}
}

func (sub *subscription) fail(err *apiError) {
	sub.err = err
	sub.wake()
}

// step is what a subscription does next: send a frame, end, both, or wait.
type step struct {
	frame *frame
	end   bool
	wait  time.Duration
}

func (s *Server) nextStep(sub *subscription) step {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, st, sh := s.Now(), sub.stream, sub.shard
	life := s.cfg.SubscriptionLife - now.Sub(sub.began)
	switch {
	case life <= 0, sub.silent && sub.err != nil:
		return step{end: true}
	case sub.err != nil:
		return step{frame: new(exceptionFrame(sub.err)), end: true}
	case sub.silent:
		return step{wait: life}
	}
	if wait := sub.bytes.byteWait(now); s.cfg.Limits && wait > 0 {
		return step{wait: min(wait, life)}
	}

	sh.trim(st.horizon(now))
	p := st.read(sh, sub.cursor, s.cfg.MaxPageRecords, now)
	if idle := now.Sub(sub.lastEvent); len(p.entries) == 0 && !p.end && idle < s.cfg.IdleEventInterval {
		return step{wait: min(s.cfg.IdleEventInterval-idle, life)}
	}
	if len(p.entries) == 0 && p.lag == 0 {
		p.next.next = st.nextSerial() + 1 // the number of no record
	}
	sub.cursor, sub.lastEvent = p.next, now
	sub.bytes.spendBytes(p.bytes)

	event := object{"MillisBehindLatest": p.lag}
	if p.end {
		event["ChildShards"] = sh.describeChildren()
	} else {
		event["ContinuationSequenceNumber"] = sh.sequence(p.next.next - 1)
	}
	return step{frame: new(eventFrame("SubscribeToShardEvent", event.withRecords(p.entries))), end: p.end}
}

// push writes a subscription's event stream until it ends or the caller goes.
func (s *Server) push(ctx context.Context, w http.ResponseWriter, c *call, sub *subscription) {
	w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	if writeFrame(w, eventFrame("initial-response", object{}.answer()), false) != nil {
		return
	}
	if c.faultInStream() && c.fault != BrokenSubscription {
		_ = writeFrame(w, exceptionFrame(c.faultError()), false) // the stream ends either way
		return
	}
	for {
		next := s.nextStep(sub)
		if next.frame != nil {
			if writeFrame(w, *next.frame, c.fault == CutBody) != nil {
				return
			}
			if c.fault == CutBody {
				panic(http.ErrAbortHandler)
			}
		}
		if next.end {
			return
		}
		if next.frame != nil && c.fault == BrokenSubscription {
			_ = writeFrame(w, exceptionFrame(c.faultError()), false) // the stream ends either way
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-sub.woken:
		case <-time.After(next.wait):
		}
	}
}

// frame is one message of an event stream.
type frame struct {
	messageType string // "event" or "exception"
	name        string
	payload     answer
}

func eventFrame(name string, payload answer) frame { return frame{"event", name, payload} }

func exceptionFrame(e *apiError) frame { return frame{"exception", e.code, e.answer()} }

// writeFrame writes and flushes f, or only its first half. The encoding is two
// lengths, their checksum, the headers, the payload and a checksum of it all.
func writeFrame(w http.ResponseWriter, f frame, half bool) error {
	const preludeBytes, checksumBytes, stringValue = 12, 4, 7
	var headers []byte
	for _, h := range [][2]string{
		{":message-type", f.messageType},
		{":" + f.messageType + "-type", f.name},
		{":content-type", "application/x-amz-json-1.1"},
	} {
		headers = append(append(headers, byte(len(h[0]))), h[0]...)
		headers = binary.BigEndian.AppendUint16(append(headers, stringValue), uint16(len(h[1])))
		headers = append(headers, h[1]...)
	}
	a := f.payload
	size := preludeBytes + len(headers) + a.size() + checksumBytes
	prelude := binary.BigEndian.AppendUint32(nil, uint32(size))
	prelude = binary.BigEndian.AppendUint32(prelude, uint32(len(headers)))
	prelude = binary.BigEndian.AppendUint32(prelude, crc32.ChecksumIEEE(prelude))
	a.head = slices.Concat(prelude, headers, a.head)

	var sum uint32
	for part := range a.parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	a.tail = binary.BigEndian.AppendUint32(slices.Clip(a.tail), sum)
	if half {
		size /= 2
	}
	if err := a.writeTo(w, size); err != nil {
		return err
	}
	return http.NewResponseController(w).Flush()
}
