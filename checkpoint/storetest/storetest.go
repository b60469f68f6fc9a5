package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weir/weir/checkpoint"
)

// Run checks the stores that newStore returns. Each must be empty, not open, and apart from the others.
func Run(t *testing.T, newStore func(*testing.T) checkpoint.Store) {
	for _, c := range []struct {
		name  string
		check func(fixture)
	}{
		{"StartsEmpty", startsEmpty},
		{"ComparesBeforeItSets", comparesBeforeItSets},
		{"ComparesBeforeItDeletes", comparesBeforeItDeletes},
		{"KeepsTextAsGiven", keepsTextAsGiven},
		{"HasOneWinnerInARace", hasOneWinner},
		{"LosesNoUpdate", losesNoUpdate},
		{"ScansEveryRow", scansEveryRow},
		{"OutlivesClose", outlivesClose},
		{"IsExclusiveIfItSaysSo", isExclusiveIfItSaysSo},
		{"HeedsItsContext", heedsItsContext},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := fixture{T: t, store: newStore(t)}
			f.access = f.open()
			defer func() { f.must(f.store.Close(t.Context())) }()
			c.check(f)
		})
	}
}

type fixture struct {
	*testing.T
	store  checkpoint.Store
	access checkpoint.Access
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) open() checkpoint.Access {
	f.Helper()
	access, err := f.store.Open(f.Context())
	f.must(err)
	return access
}

func row(key, token string) checkpoint.Row {
	return checkpoint.Row{Key: key, Token: token, Value: fmt.Sprintf(`{"written":%q}`, token)}
}

// swap reads back as a receiver does, since a store may report an error for a write that it made.
func (f fixture) swap(expect string, r checkpoint.Row) error {
	err := f.store.Swap(f.Context(), checkpoint.Change{Expect: expect, Row: r})
	if err != nil {
		if now, readErr := f.store.Get(f.Context(), r.Key); readErr == nil && now.Token == r.Token {
			return nil
		}
	}
	return err
}

func (f fixture) refuses(expect string, r checkpoint.Row) {
	f.Helper()
	if err := f.store.Swap(f.Context(), checkpoint.Change{Expect: expect, Row: r}); !errors.Is(err, checkpoint.ErrConflict) {
		f.Fatalf("Swap to %+v, expecting token %q, returned %v; want ErrConflict", r, expect, err)
	}
}

// holds checks the whole store, by Scan and by Get.
func (f fixture) holds(want ...checkpoint.Row) {
	f.Helper()
	got, err := f.store.Scan(f.Context())
	f.must(err)
	byKey := func(a, b checkpoint.Row) int { return strings.Compare(a.Key, b.Key) }
	slices.SortFunc(got, byKey)
	slices.SortFunc(want, byKey)
	if !slices.Equal(got, want) {
		f.Fatalf("Scan returned %d rows, %.80v; want %d, %.80v", len(got), got[:min(len(got), 5)], len(want), want[:min(len(want), 5)])
	}
	for _, w := range want[:min(len(want), 10)] {
		r, err := f.store.Get(f.Context(), w.Key)
		if f.must(err); r != w {
			f.Fatalf("Get returned %.80v; want %.80v", r, w)
		}
	}
}

func startsEmpty(f fixture) {
	f.holds()
	r, err := f.store.Get(f.Context(), "absent")
	if f.must(err); r != (checkpoint.Row{}) {
		f.Fatalf("Get of an absent row returned %+v", r)
	}
}

func comparesBeforeItSets(f fixture) {
	f.refuses("t0", row("a", "t1"))
	f.holds()
	f.must(f.swap("", row("a", "t1")))
	f.refuses("", row("a", "t2"))
	f.refuses("t0", row("a", "t2"))
	f.refuses("t1", row("b", "t2"))
	f.holds(row("a", "t1"))
	f.must(f.swap("t1", row("a", "t2")))
	f.refuses("t1", row("a", "t3"))
	f.holds(row("a", "t2"))
}

func comparesBeforeItDeletes(f fixture) {
	gone := checkpoint.Row{Key: "a"}
	f.must(f.store.Swap(f.Context(), checkpoint.Change{Row: gone}))
	f.must(f.swap("", row("a", "t1")))
	f.must(f.swap("", row("b", "t1")))
	f.refuses("", gone)
	f.refuses("t0", gone)
	f.holds(row("a", "t1"), row("b", "t1"))
	f.must(f.swap("t1", gone))
	f.holds(row("b", "t1"))
	f.refuses("t1", row("a", "t2"))
	f.must(f.swap("", row("a", "t2")))
	f.holds(row("a", "t2"), row("b", "t1"))
}

func keepsTextAsGiven(f fixture) {
	var want []checkpoint.Row
	for i, key := range []string{"shard/x", "Shard/X", "../up", "a b\n\"c\"", "worker/größe-水"} {
		r := checkpoint.Row{Key: key, Token: strconv.Itoa(i), Value: "{ \"z\": 1.0,\n \"a\": \"<\\u00e9é>\" }"}
		f.must(f.swap("", r))
		want = append(want, r)
	}
	f.reopen()
	f.holds(want...)
}

// together runs fn on so many goroutines at once, and returns their errors.
func together(n int, fn func(int) error) []error {
	errs, start := make([]error, n), make(chan struct{})
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			<-start
			errs[i] = fn(i)
		})
	}
	close(start)
	wg.Wait()
	return errs
}

func hasOneWinner(f fixture) {
	expect := ""
	for race := range 10 {
		token := func(i int) string { return fmt.Sprintf("%d.%d", race, i) }
		var winners []string
		for i, err := range together(8, func(i int) error { return f.swap(expect, row("a", token(i))) }) {
			if !errors.Is(err, checkpoint.ErrConflict) {
				f.must(err)
				winners = append(winners, token(i))
			}
		}
		if len(winners) != 1 {
			f.Fatalf("the winners of one race were %q; want one", winners)
		}
		expect = winners[0]
		f.holds(row("a", expect))
	}
}

// losesNoUpdate counts by compare-and-set. Each count is a token, so two writers that both succeed from
// the same row report the same count.
func losesNoUpdate(f fixture) {
	const writers, each = 4, 10
	var counted sync.Map
	f.must(errors.Join(together(writers, func(int) error {
		for range each {
			now, err := f.store.Get(f.Context(), "count")
			if err != nil {
				return err
			}
			n, _ := strconv.Atoi(now.Token)
			switch err := f.store.Swap(f.Context(), checkpoint.Change{Expect: now.Token, Row: row("count", strconv.Itoa(n+1))}); {
			case err == nil:
				if _, twice := counted.LoadOrStore(n+1, true); twice {
					return fmt.Errorf("two writers counted to %d", n+1)
				}
			case !errors.Is(err, checkpoint.ErrConflict):
				return err
			}
			if after, err := f.store.Get(f.Context(), "count"); err != nil {
				return err
			} else if m, _ := strconv.Atoi(after.Token); m <= n {
				return fmt.Errorf("Get returned the count %d after a Swap that made or met %d", m, n+1)
			}
		}
		return nil
	})...))
}

// scansEveryRow writes more than the megabyte that a service may return in one page.
func scansEveryRow(f fixture) {
	want := make([]checkpoint.Row, 80)
	for i := range want {
		want[i] = checkpoint.Row{Key: fmt.Sprintf("row/%d", i), Token: "t", Value: `{"pad":"` + strings.Repeat("x", 16<<10) + `"}`}
	}
	const writers = 8
	f.must(errors.Join(together(writers, func(w int) (err error) {
		for i := w; i < len(want) && err == nil; i += writers {
			err = f.swap("", want[i])
		}
		return err
	})...))
	f.holds(want...)
}

func (f fixture) reopen() {
	f.Helper()
	f.must(f.store.Close(f.Context()))
	f.open()
}

func outlivesClose(f fixture) {
	f.must(f.swap("", row("a", "t1")))
	f.must(f.swap("", row("b", "t1")))
	f.must(f.swap("t1", checkpoint.Row{Key: "b"}))
	f.must(f.store.Close(f.Context()))
	f.holds(row("a", "t1")) // reading needs no Open
	f.open()
	f.must(f.swap("t1", row("a", "t2")))
	f.reopen()
	f.holds(row("a", "t2"))
}

func isExclusiveIfItSaysSo(f fixture) {
	switch _, err := f.store.Open(f.Context()); {
	case f.access.Exclusive && err == nil:
		f.Fatal("an exclusive store was opened twice")
	case !f.access.Exclusive:
		f.must(err)
		f.must(f.store.Close(f.Context()))
	}
	f.must(f.swap("", row("a", "t1"))) // the first Open still holds
}

func heedsItsContext(f fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	_, getErr := f.store.Get(ctx, "a")
	_, scanErr := f.store.Scan(ctx)
	swapErr := f.store.Swap(ctx, checkpoint.Change{Row: row("a", "t1")})
	for call, err := range map[string]error{"Get": getErr, "Scan": scanErr, "Swap": swapErr} {
		if !errors.Is(err, context.Canceled) {
			f.Errorf("%s with a cancelled context returned %v", call, err)
		}
	}
}
