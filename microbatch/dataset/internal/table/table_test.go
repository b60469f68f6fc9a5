package table_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v15/arrow"
	"pgregory.net/rapid"

	"github.com/weir/weir/microbatch/dataset/internal/table"
	"github.com/weir/weir/microbatch/dataset/internal/testrows"
)

func eachRow(spans ...table.Span) (rows []table.Span) {
	for _, s := range spans {
		for i := s.Lo; i < s.Hi; i++ {
			rows = append(rows, table.Span{Record: s.Record, Lo: i, Hi: i + 1})
		}
	}
	return rows
}

func TestCutKeepsRowsAndLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var spans []table.Span
		for i, n := range rapid.SliceOf(rapid.Int32Range(1, 30)).Draw(t, "lengths") {
			spans = append(spans, table.Span{Record: int32(i), Lo: 2, Hi: 2 + n})
		}
		maxRows, maxSize := rapid.IntRange(1, 50).Draw(t, "rows"), rapid.IntRange(1, 900).Draw(t, "size")
		size := func(s table.Span) int { return int(s.Hi*s.Hi - s.Lo*s.Lo) }
		groups := table.Cut(spans, maxRows, maxSize, size)
		if !slices.Equal(eachRow(slices.Concat(groups...)...), eachRow(spans...)) {
			t.Fatalf("groups are %v", groups)
		}
		for _, group := range groups {
			total := 0
			for _, s := range group {
				total += size(s)
			}
			if rows := table.Rows(group); rows == 0 || rows > maxRows || total > maxSize && rows > 1 {
				t.Fatalf("a group has %d rows and %d bytes", rows, total)
			}
		}
	})
}

func TestRegroupCopiesOnlyScatteredRowsAndFewAtATime(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "data", Type: arrow.BinaryTypes.Binary}}, nil)
	var rows [][]any
	for i := range 10 {
		rows = append(rows, []any{bytes.Repeat([]byte{byte(i)}, 1<<20)})
	}
	batch, err := table.New(schema, slices.Repeat([]arrow.Record{testrows.Rows(schema, rows...)}, 5))
	if err != nil {
		t.Fatal(err)
	}
	parts := []table.Part{{Columns: []int{0}, Spans: batch.All()}}
	for i := range int32(10) {
		part := table.Part{Columns: []int{0}}
		for record := range int32(5) {
			part.Spans = append(part.Spans, table.Span{Record: record, Lo: i, Hi: i + 1})
		}
		parts = append(parts, part)
	}

	var seen []int
	err = table.Regroup(t.Context(), batch, parts, func(from *table.Table, parts []table.Part, index []int) error {
		seen = append(seen, index...)
		if (from == batch) != slices.Equal(index, []int{0}) || from != batch && from.Size([]int{0}, from.All()[0]) > 32<<20 {
			t.Errorf("parts %v: in place is %v", index, from == batch)
		}
		for n := 0; from != batch && n < len(parts); n++ {
			for _, row := range eachRow(parts[n].Spans...) {
				if !bytes.Equal(from.Columns[0][row.Record].Bytes(int(row.Lo)), rows[index[n]-1][0].([]byte)) {
					t.Errorf("part %d has another's row", index[n])
				}
			}
		}
		return nil
	})
	if slices.Sort(seen); err != nil || len(slices.Compact(seen)) != len(parts) || len(seen) != len(parts) {
		t.Errorf("wrote the parts %v, %v", seen, err)
	}
}

func TestEachReportsFailures(t *testing.T) {
	if err := table.Each(t.Context(), 9, func(int) error { panic("short buffer") }); err == nil || !strings.Contains(err.Error(), "short buffer") {
		t.Errorf("after a panic: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := table.Each(ctx, 1e6, func(int) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: %v", err)
	}
}

// A sample can miss every large row, and a copy of more than 2 GiB has no valid offsets.
func TestRegroupSeesLargeRowsThatASampleMisses(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "data", Type: arrow.BinaryTypes.Binary}}, nil)
	small := []any{[]byte("x")}
	record := testrows.Rows(schema, small, small, []any{make([]byte, 10<<20)})
	batch, err := table.New(schema, slices.Repeat([]arrow.Record{record}, 220))
	if err != nil {
		t.Fatal(err)
	}
	parts := []table.Part{{Columns: []int{0}}, {Columns: []int{0}}}
	for i := range int32(len(batch.Records)) {
		parts[0].Spans = append(parts[0].Spans, table.Span{Record: i, Lo: 0, Hi: 1}, table.Span{Record: i, Lo: 2, Hi: 3})
		parts[1].Spans = append(parts[1].Spans, table.Span{Record: i, Lo: 1, Hi: 2})
	}
	if n := batch.Estimate(parts[0].Columns, parts[0].Spans); n > 1<<20 {
		t.Fatalf("the sample found a large row: %d bytes", n)
	}
	err = table.Regroup(t.Context(), batch, parts, func(from *table.Table, _ []table.Part, index []int) error {
		if from != batch && slices.Contains(index, 0) {
			t.Error("a part of 2,200 MiB was copied")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}
