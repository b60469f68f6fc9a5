package sinktest_test

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v15/arrow/array"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/sinktest"
	"github.com/weir/weir/shard"
)

// memorySink keeps the contract, but for its flaw.
type memorySink struct {
	flaw string

	mu     sync.Mutex
	origin shard.Origin
	shards map[string]shard.Progress
	rows   []sinktest.RowID
}

func (s *memorySink) Bind(_ context.Context, b microbatch.Binding) (shard.Origin, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.origin.IsZero() || s.origin.Stream.Equal(b.Replace) || s.flaw == "last binding wins" {
		s.origin = b.Origin
		if s.flaw != "keeps positions on a rebind" {
			clear(s.shards)
		}
	}
	return s.origin, nil
}

func (s *memorySink) State(context.Context, microbatch.Query) (microbatch.State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return microbatch.State{Origin: s.origin, Shards: maps.Clone(s.shards)}, nil
}

func (s *memorySink) Commit(_ context.Context, b *microbatch.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.origin.Stream.Equal(b.Stream()) && (s.flaw != "compares only the ARN" || s.origin.Stream.ARN != b.Stream().ARN) {
		return &shard.MismatchError{State: "the sink", Stored: s.origin.Stream, Current: b.Stream()}
	}
	var conflicts []string
	for _, r := range b.Ranges() {
		held := s.shards[r.Shard].Position
		if held != r.From && (s.flaw != "ignores sub-sequence numbers" || held.Sequence() != r.From.Sequence()) {
			conflicts = append(conflicts, r.Shard)
		}
	}
	if conflicts == nil || s.flaw == "stores rows before the check" {
		s.store(b)
	}
	if conflicts != nil {
		if s.flaw == "names one conflict" {
			conflicts = conflicts[:1]
		}
		return &microbatch.ConflictError{Shards: conflicts}
	}
	if b.NumRows() > 0 || s.flaw != "skips empty batches" {
		for _, r := range b.Ranges() {
			s.shards[r.Shard] = shard.Progress{Position: r.To, ReadThrough: r.ReadThrough}
		}
	}
	return nil
}

func (s *memorySink) store(b *microbatch.Batch) {
	for _, r := range b.Records() {
		for i := range int(r.NumRows()) {
			s.rows = append(s.rows, sinktest.RowID{
				Shard: strings.Clone(r.Column(0).ValueStr(i)), Sequence: strings.Clone(r.Column(1).ValueStr(i)),
				SubSequence: r.Column(2).(*array.Int64).Value(i), Element: int(r.Column(3).(*array.Int32).Value(i)),
			})
		}
	}
}

func memoryFixture(*testing.T) sinktest.Fixture {
	sink := &memorySink{flaw: os.Getenv("SINKTEST_FLAW"), shards: map[string]shard.Progress{}}
	return sinktest.Fixture{
		Open: func(*testing.T) microbatch.ExactlyOnceSink { return sink },
		Rows: func(*testing.T) []sinktest.RowID {
			sink.mu.Lock()
			defer sink.mu.Unlock()
			return slices.Clone(sink.rows)
		},
	}
}

func TestMemorySink(t *testing.T) { sinktest.Run(t, memoryFixture) }

func TestTheSuiteFindsFlaws(t *testing.T) {
	for flaw, failing := range map[string]string{
		"last binding wins":            "FirstBindingWins",
		"keeps positions on a rebind":  "RebindForgetsPositionsAndKeepsRows",
		"compares only the ARN":        "RefusesAnotherStream",
		"ignores sub-sequence numbers": "OnlyTheHeldPositionIsAccepted",
		"stores rows before the check": "RepeatedBatchIsStoredOnce",
		"names one conflict":           "ConflictNamesShardsAndStoresNothing",
		"skips empty batches":          "CommitsRangesWithoutRows",
	} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestMemorySink$/"+failing)
		child.Env = append(os.Environ(), "SINKTEST_FLAW="+flaw)
		if out, err := child.CombinedOutput(); err == nil || !strings.Contains(string(out), "--- FAIL: TestMemorySink/"+failing) {
			t.Errorf("a sink that %s passes %s:\n%s", flaw, failing, out)
		}
	}
}
