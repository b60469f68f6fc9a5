package sinktest_test

import (
	"testing"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/sinktest"
	"github.com/weir/weir/shard"
)

func ExampleRun() {
	// In a file of tests this is func TestMySink(t *testing.T).
	_ = func(t *testing.T) {
		sinktest.Run(t, func(*testing.T) sinktest.Fixture {
			// A sink with a database would create one here, and connect to it again in each Open.
			sink := &memorySink{shards: map[string]shard.Progress{}}
			return sinktest.Fixture{
				Open: func(*testing.T) microbatch.ExactlyOnceSink { return sink },
				Rows: func(*testing.T) []sinktest.RowID {
					sink.mu.Lock()
					defer sink.mu.Unlock()
					return append([]sinktest.RowID(nil), sink.rows...)
				},
			}
		})
	}
}
