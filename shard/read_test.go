package shard_test

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func aggregate(from, to int) []byte {
	var parts []kinesistest.Record
	for i := from; i < to; i++ {
		parts = append(parts, kinesistest.Record{PartitionKey: "key" + strconv.Itoa(i%7), Data: []byte(strconv.Itoa(i))})
	}
	return kinesistest.Aggregate(parts...)
}

func TestResumesAfterEveryPosition(t *testing.T) {
	t.Parallel()
	consumers(t, func(t *testing.T, consumer func(*fixture) string) {
		f := setUp(t, kinesistest.Config{MaxPageRecords: 2, TakeoverAfter: 1})
		f.put(2)
		f.putData(aggregate(2, 6))
		f.putData(aggregate(6, 8))
		f.putData([]byte("8"))
		children := f.end()
		cfg := shard.ReadConfig{Consumer: consumer(f)}
		all := f.read(cfg, nil).want(shard.ShardEnd, 0, 9)
		if got := all.shutdowns[0].Children; !slices.Equal(ids(got), children) || got[0].Parents[0] != f.first.ID || got[0].FirstHashKey != "0" {
			t.Errorf("children: %+v", got)
		}
		for i := range 9 {
			cfg.From.Position = all.records.Record(i).Position()
			if r := f.read(cfg, nil).want(shard.ShardEnd, i+1, 9); r.progress.Position != all.progress.Position {
				t.Errorf("from %s the read ends at %s", cfg.From.Position, r.progress.Position)
			}
		}
		cfg.From.Position = shard.End()
		f.read(cfg, nil).want(shard.ShardEnd, 0, 0)
	})
}

func TestLargeAndOddRecords(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	large := bytes.Repeat([]byte("0123456789abcdef"), 10<<16)
	stored := f.Put(kinesistest.Record{Data: large})
	f.Put(kinesistest.Record{PartitionKey: "<é\">"})
	f.end()
	r := f.read(shard.ReadConfig{}, nil)
	if r.err != nil || len(r.data) != 2 {
		t.Fatalf("%d records, %v", len(r.data), r.err)
	}
	if got := r.records.Record(0); !bytes.Equal(got.Data, large) || got.PartitionKey != nil || !got.Arrival.Equal(stored.Arrival) {
		t.Errorf("got %d bytes, key %q, arrival %s", len(got.Data), got.PartitionKey, got.Arrival)
	}
	if got := r.records.Record(1); len(got.Data) != 0 || string(got.PartitionKey) != "<é\">" {
		t.Errorf("got %+v", got)
	}
}

func TestPagesOfAggregatesAreBounded(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	f.putData(aggregate(0, 25_000))
	f.end()
	f.read(shard.ReadConfig{}, func(_ *recorder, p *shard.Page) error {
		if p.Len() > 10_000 || p.Progress.Position != p.Record(p.Len()-1).Position() {
			t.Errorf("a page of %d records up to %s", p.Len(), p.Progress.Position)
		}
		return nil
	}).want(shard.ShardEnd, 0, 25_000)
}

func TestDamagedAndFilteredParts(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{Shards: 2})
	seal := func(message string) []byte {
		return fmt.Appendf(nil, "\xF3\x89\x9A\xC2%s%s", message, md5.Sum([]byte(message)))
	}
	// The hash of "a" is in the first half of the range, and that of "b" in the second.
	const tables = "\x0a\x01a\x0a\x01b\x0a\x01\xff" + "\x12\x011\x12\x01x"
	part := func(key byte, data string) string { return "\x1a\x05\x08" + string(key) + "\x1a\x01" + data }
	hashed := func(hash byte, data string) string { return "\x1a\x07\x08\x01\x10" + string(hash) + "\x1a\x01" + data }
	f.putData(seal(tables)) // an aggregate of nothing
	last := f.putData(seal(tables + part(0, "0") + part(1, "1") + part(9, "2") + part(2, "3") + hashed(0, "4") + hashed(1, "5") + part(1, "6")))
	f.end()
	for filter, want := range map[bool]string{false: "0 1 2! 3! 4 5 6", true: "0 2! 3! 4 5!"} {
		r := f.read(shard.ReadConfig{FilterHashRange: filter}, nil)
		for i, data := range r.data {
			record := r.records.Record(i)
			if strconv.FormatInt(record.SubSequence, 10) != data {
				t.Errorf("part %s is at %s", data, record.Position())
			}
			if record.Err != nil {
				r.data[i] += "!"
			}
		}
		if got := strings.Join(r.data, " "); got != want || r.progress.Position != shard.At(last.Position.Sequence(), 6) {
			t.Errorf("filter %t: got %s up to %s, want %s", filter, got, r.progress.Position, want)
		}
	}
}

func TestStartTimeAppliesToShardsThatExisted(t *testing.T) {
	t.Parallel()
	consumers(t, func(t *testing.T, consumer func(*fixture) string) {
		f := setUp(t, kinesistest.Config{})
		f.put(3)
		f.Advance(time.Minute)
		cfg := shard.ReadConfig{Origin: must(f.stream.ResolveStart(t.Context(), shard.Latest())), Consumer: consumer(f)}
		f.put(2)
		child := f.end()[0]
		f.Put(kinesistest.Record{Shard: child, Data: []byte("5"), Arrival: cfg.Origin.Time.Add(-time.Second)})
		f.read(cfg, nil).want(shard.ShardEnd, 3, 5)
		cfg.Shard.ID = child
		f.read(cfg, stopWhenCaughtUp).want(shard.Requested, 5, 6)
	})
}

func TestUnansweredStartTimeDropsEarlierRecords(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{MaxPageRecords: 2}, timeout(time.Second))
	f.put(5)
	f.Advance(10 * time.Second)
	origin := must(f.stream.ResolveStart(t.Context(), shard.Latest()))
	f.put(2)
	f.Inject(kinesistest.Fault{Operation: "GetShardIterator", Kind: kinesistest.Hang, Times: 1})
	f.Inject(kinesistest.Fault{Kind: kinesistest.ExpiredIterator, Every: 2})
	r := f.read(shard.ReadConfig{Origin: origin}, func(r *recorder, p *shard.Page) error {
		if len(r.data) == 0 && p.Progress != (shard.Progress{}) {
			t.Errorf("a resume from %+v would read records before the start", p.Progress)
		}
		return stopAfter(2)(r, p)
	}).want(shard.Requested, 5, 7)
	if r.pages < 4 {
		t.Errorf("%d pages: the earlier records were not fetched", r.pages)
	}
}

func TestUntilStopsBeforeALaterRecord(t *testing.T) {
	t.Parallel()
	consumers(t, func(t *testing.T, consumer func(*fixture) string) {
		f := setUp(t, kinesistest.Config{})
		last := f.put(3)
		f.Advance(time.Minute)
		cfg := shard.ReadConfig{Until: f.put(1).ReadThrough, Consumer: consumer(f)}
		f.put(2)
		f.end()
		r := f.read(cfg, nil).want(shard.Requested, 0, 3)
		if r.progress.Position != last.Position || r.progress.ReadThrough.Before(cfg.Until) {
			t.Errorf("stopped at %+v", r.progress)
		}
		cfg.From = r.progress
		f.read(cfg, nil).want(shard.Requested, 0, 0)
	})
}

func TestUntilEndsAnIdleShardWithoutAPollInterval(t *testing.T) {
	t.Parallel()
	consumers(t, func(t *testing.T, consumer func(*fixture) string) {
		f := setUp(t, kinesistest.Config{IdleEventInterval: time.Hour})
		f.put(3)
		cfg := shard.ReadConfig{Consumer: consumer(f), PollInterval: time.Hour, Until: must(f.stream.ResolveStop(t.Context(), shard.Latest()))}
		r := f.read(cfg, nil).want(shard.Requested, 0, 3)
		if through := r.progress.ReadThrough; through.Before(cfg.Until) || through.After(f.Now()) {
			t.Errorf("read through %s at %s, until %s", through, f.Now(), cfg.Until)
		}
	})
}

func TestUntilIsNotReachedByAnEmptyPageWithLag(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	f.put(3)
	f.Advance(time.Minute)
	until := f.Now()
	f.Advance(time.Minute)
	f.put(1)
	// The lag points past Until, although earlier records are still to come.
	mock := &mockClient{Client: f.Client(), pages: []mockPage{{lag: 1000}}}
	stream := must(shard.Open(t.Context(), shard.Config{Client: mock, Stream: f.Stream()}))
	read(t, stream, shard.ReadConfig{Shard: f.first, Until: until}, nil).want(shard.Requested, 0, 3)
}

func TestOnlyAnOpenShardAdvancesWhenIdle(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	last := f.put(1)
	f.Advance(time.Hour)
	r := f.read(shard.ReadConfig{}, stopWhenCaughtUp).want(shard.Requested, 0, 1)
	if idle := r.progress.ReadThrough.Sub(last.ReadThrough); idle < 59*time.Minute || r.progress.Position != last.Position {
		t.Errorf("an idle hour gives %+v", r.progress)
	}
	f.end()
	must(f.stream.Shards(t.Context()))
	f.Inject(kinesistest.Fault{Kind: kinesistest.EmptyPage, Times: 3})
	r = f.read(shard.ReadConfig{From: shard.Progress{Position: last.Position}, Until: last.ReadThrough.Add(time.Minute), MaxRecords: 1}, nil)
	if r.want(shard.ShardEnd, 0, 0); !r.progress.ReadThrough.IsZero() {
		t.Errorf("a closed shard advanced to %s", r.progress.ReadThrough)
	}
}

func TestShutdownSaysWhy(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	f.put(1)
	f.read(shard.ReadConfig{}, func(r *recorder, _ *shard.Page) error {
		r.cancel(fmt.Errorf("fenced: %w", retry.ErrLeaseLost))
		return nil
	}).want(shard.LeaseLost, 0, 1)

	f.end()
	failure := errors.New("sink failed")
	r := f.read(shard.ReadConfig{}, func(*recorder, *shard.Page) error { return failure })
	if !errors.Is(r.err, failure) || len(r.shutdowns) != 1 || r.shutdowns[0].Reason != shard.Requested {
		t.Errorf("got %v, %+v", r.err, r.shutdowns)
	}
	for field, cfg := range map[string]shard.ReadConfig{
		"MaxRecords": {MaxRecords: 10_001}, "PollInterval": {PollInterval: -1},
		"stored start": {Origin: shard.Origin{Stream: shard.Identity{ARN: "other"}}},
	} {
		if r := f.read(cfg, nil); r.err == nil || !strings.Contains(r.err.Error(), field) || len(r.shutdowns) > 0 {
			t.Errorf("%s: got %v, %+v", field, r.err, r.shutdowns)
		}
	}
}
