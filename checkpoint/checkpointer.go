package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weir/weir/shard"
)

// ErrOutOfRange means that a checkpoint was before the last one, or past what was read. Nothing was
// saved.
var ErrOutOfRange = errors.New("checkpoint out of range")

// Checkpointer guards one shard's checkpoint: it never goes backwards, nor past what was read. The
// receiver makes one for each lease. Read may be called while Checkpoint runs.
type Checkpointer struct {
	shardID string
	save    func(context.Context, shard.Progress) error
	turn    chan struct{} // held across save, so that saves keep their order

	saved shard.Progress // guarded by turn

	mu   sync.Mutex
	read shard.Position
}

// NewCheckpointer returns the Checkpointer of a shard whose checkpoint is at from. It calls save, one
// call at a time, with each checkpoint that it allows.
func NewCheckpointer(shardID string, from shard.Progress, save func(context.Context, shard.Progress) error) *Checkpointer {
	return &Checkpointer{shardID: shardID, save: save, turn: make(chan struct{}, 1), saved: from, read: from.Position}
}

// Read notes that the shard was read up to p. An earlier position than before changes nothing.
func (c *Checkpointer) Read(p shard.Position) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.Compare(c.read) > 0 {
		c.read = p
	}
}

// Checkpoint saves p, whose rows must be durable. The position may be that of the last checkpoint, to
// advance the read-through time, which never goes back either. It is safe to repeat after an error.
func (c *Checkpointer) Checkpoint(ctx context.Context, p shard.Progress) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.mu.Lock()
	read := c.read
	c.mu.Unlock()
	switch {
	case p.Position.Compare(c.saved.Position) < 0:
		return fmt.Errorf("%w: %s is at %s, and cannot go back to %s", ErrOutOfRange, c.shardID, c.saved.Position, p.Position)
	case p.Position.Compare(read) > 0:
		return fmt.Errorf("%w: %s was read up to %s, and cannot pass on to %s", ErrOutOfRange, c.shardID, read, p.Position)
	}
	if p.ReadThrough.Before(c.saved.ReadThrough) {
		p.ReadThrough = c.saved.ReadThrough
	}
	if err := c.save(ctx, p); err != nil {
		return err
	}
	c.saved = p
	return nil
}
