package receiver

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/shard"
)

// Stats is a receiver's state at one moment. Totals count from its start.
type Stats struct {
	// Ready is set while the receiver has started, is not draining, has a live heartbeat and is not
	// stalled.
	Ready bool
	// Shards holds the shards that this worker has leased, in order of ID.
	Shards []ShardStats

	Records     int64 // user records read
	Bytes       int64 // their payload
	Batches     int64 // batches made durable
	Rows        int64 // their rows
	DeadLetters int64 // their dead letters
	Conflicts   int64 // shards that an exactly-once sink refused
	SinkErrors  int64 // failed calls of the sink
	// SinkTime is the time spent in the sink, not counting a call in progress.
	SinkTime time.Duration

	MemoryInUse int64 // bytes of the budget
	MaxMemory   int64
	Watermark   time.Time
}

// ShardStats is the state of one leased shard. Totals count from when the lease was taken.
type ShardStats struct {
	ID               string
	Records, Bytes   int64
	Throttles        int64
	ExpiredIterators int64
	// Lag is how far the last page was behind the tip of the shard. While no page comes, as in an outage
	// or behind a blocked sink, it is the time since the shard was read through.
	Lag time.Duration
	// Checkpoint is what the store holds.
	Checkpoint shard.Progress
	// CheckpointAge is how long records have been waiting for a checkpoint: zero when all that was read
	// is checkpointed.
	CheckpointAge time.Duration
}

// Stats returns the receiver's state. It never waits for the sink or for AWS.
func (r *Receiver) Stats() Stats {
	var s Stats
	s.MemoryInUse, s.MaxMemory = r.generator.Memory()
	r.mu.Lock()
	w := r.worker
	r.mu.Unlock()
	if w == nil {
		return s
	}
	totals := w.engine.Totals()
	s.Ready = r.stopping.Err() == nil && w.leases.Alive() && !w.stalled.Load()
	s.Records, s.Bytes = w.records.Load(), w.bytes.Load()
	s.Batches, s.Rows, s.DeadLetters = totals.Batches, totals.Rows, totals.DeadLetters
	s.Conflicts, s.SinkErrors, s.SinkTime = totals.Conflicts, totals.SinkErrors, totals.SinkTime
	s.Watermark = totals.Watermark
	for _, t := range w.held() {
		if t.lease.Context().Err() == nil {
			s.Shards = append(s.Shards, t.shardStats())
		}
	}
	slices.SortFunc(s.Shards, func(a, b ShardStats) int { return strings.Compare(a.ID, b.ID) })
	return s
}

// overdue is how much later than the poll interval a page must be for the last one's lag to be stale.
// An idle subscription sends an event about every five seconds.
const overdue = 10 * time.Second

func (t *tenure) shardStats() ShardStats {
	stats, quiet := t.snapshot()
	stats.ID, stats.Checkpoint = t.id, t.lease.Progress()
	if !t.stopped.Load() && quiet > min(t.w.config.PollInterval+overdue, t.w.config.StallTimeout/2) {
		stats.Lag += quiet
		if through := t.lane.Status().Added.ReadThrough; !through.IsZero() {
			stats.Lag = t.w.stream.Now().Sub(through) // which outlasts giving the shard up and taking it again
		}
	}
	return stats
}
