package memory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/checkpoint"
)

// New returns an empty store. Any number of receivers may use it, in turn or at once.
func New() checkpoint.Store { return &store{rows: map[string]checkpoint.Row{}} }

type store struct {
	mu   sync.RWMutex
	rows map[string]checkpoint.Row
}

func (s *store) Open(ctx context.Context) (checkpoint.Access, error) {
	return checkpoint.Access{}, ctx.Err()
}

func (s *store) Get(ctx context.Context, key string) (checkpoint.Row, error) {
	if err := ctx.Err(); err != nil {
		return checkpoint.Row{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.rows[key], nil
}

func (s *store) Scan(ctx context.Context) ([]checkpoint.Row, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.AppendSeq(make([]checkpoint.Row, 0, len(s.rows)), maps.Values(s.rows)), nil
}

func (s *store) Swap(ctx context.Context, c checkpoint.Change) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.rows[c.Row.Key].Token != c.Expect:
		return checkpoint.ErrConflict
	case c.Row.Token == "":
		delete(s.rows, c.Row.Key)
	default:
		s.rows[c.Row.Key] = c.Row
	}
	return nil
}

func (s *store) Close(context.Context) error { return nil }
