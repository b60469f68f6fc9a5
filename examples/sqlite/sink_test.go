package main

import (
	"path/filepath"
	"testing"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/sinktest"
)

func Example() {
	main()
	// Output:
	// stored 600; the table has 600 rows of 600 orders
	// stored 1; the table has 601 rows of 601 orders
}

func TestContract(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Fixture {
		path := filepath.Join(t.TempDir(), "test.db")
		return sinktest.Fixture{
			Open: func(t *testing.T) microbatch.ExactlyOnceSink { return openForTest(t, path) },
			Rows: func(t *testing.T) []sinktest.RowID { return readRows(t, openForTest(t, path)) },
		}
	})
}

func openForTest(t *testing.T, path string) *sink {
	s, err := open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.db.Close() })
	return s
}

func readRows(t *testing.T, s *sink) (ids []sinktest.RowID) {
	rows, err := s.db.Query("SELECT shard_id, sequence_number, sub_sequence_number, element FROM records")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	for rows.Next() {
		var id sinktest.RowID
		if err := rows.Scan(&id.Shard, &id.Sequence, &id.SubSequence, &id.Element); err != nil {
			t.Fatal(err)
		}
		ids = append(ids, id)
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	return ids
}
