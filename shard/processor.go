package shard

import "context"

// Shard describes one shard of a stream.
type Shard struct {
	ID      string
	Parents []string // one after a split, two after a merge; they may have expired
	Closed  bool     // it takes no more records
	// FirstHashKey and LastHashKey bound its hash range, in decimal, inclusive.
	FirstHashKey, LastHashKey string
}

// Processor receives the records of one shard. Its methods are called one at a time. An error from
// any of them ends the read.
type Processor interface {
	// Initialize is called once, before the first page.
	Initialize(context.Context, Initialization) error
	// Process is given each page in order, empty ones too. The page is reused once it returns.
	Process(context.Context, *Page) error
	// Shutdown is called once if Initialize succeeded, however the read ends. Its context is not
	// cancelled with the read's.
	Shutdown(context.Context, Shutdown) error
}

// Initialization tells a Processor which shard it is given, and from where.
type Initialization struct {
	Shard Shard
	From  Progress
}

// Shutdown tells a Processor why no more pages come.
type Shutdown struct {
	Reason Reason
	// Children are the shards that follow, at ShardEnd, as far as they are known.
	Children []Shard
	// Gap is set at ShardEnd if the shard expired before it was read to its end, and ReadConfig
	// accepts that.
	Gap bool
}

// Reason is why a Processor is shut down.
type Reason string

const (
	// ShardEnd means that the shard is closed and every record was processed.
	ShardEnd Reason = "shard end"
	// Requested means that the context ended, ReadConfig.Until was reached, or the read failed.
	// What was processed may be checkpointed.
	Requested Reason = "requested"
	// LeaseLost means that the context ended with retry.ErrLeaseLost as its cause. Nothing more may be
	// checkpointed.
	LeaseLost Reason = "lease lost"
)

// Budget limits the memory that pages in flight hold.
type Budget interface {
	// Reserve waits in turn until there is room for so many bytes, and takes them until release is
	// called. A caller must hold no other reservation. With nothing else in the pipeline, any size is
	// granted. Reserving 0 bytes waits until the pipeline is not full.
	Reserve(ctx context.Context, bytes int64) (release func(), err error)
}
