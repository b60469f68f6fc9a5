package shard_test

import (
	"strings"
	"testing"
	"time"

	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func byName(kinds ...kinesistest.FaultKind) map[string]kinesistest.FaultKind {
	named := map[string]kinesistest.FaultKind{}
	for _, kind := range kinds {
		named[kind.String()] = kind
	}
	return named
}

func TestOneCallInFiveFails(t *testing.T) {
	t.Parallel()
	together(t, byName(kinesistest.Throttle, kinesistest.KMSThrottle, kinesistest.ServerError, kinesistest.Hang, kinesistest.CutBody,
		kinesistest.Reset, kinesistest.BlankAnswer, kinesistest.EmptyPage, kinesistest.ExpiredIterator, kinesistest.NotFound,
	), func(t *testing.T, kind kinesistest.FaultKind) {
		f := setUp(t, kinesistest.Config{MaxPageRecords: 3}, timeout(time.Second))
		from := f.put(1)
		f.put(30)
		f.end()
		f.first = must(f.stream.Shards(t.Context()))[0] // a blank answer does not end even a closed shard
		f.Inject(kinesistest.Fault{Kind: kind, Every: 5})
		r := f.read(shard.ReadConfig{From: from}, nil).want(shard.ShardEnd, 1, 31)
		throttle := kind == kinesistest.Throttle || kind == kinesistest.KMSThrottle
		if r.events[shard.Throttled] > 0 != throttle || r.events[shard.IteratorExpired] > 0 != (kind == kinesistest.ExpiredIterator) {
			t.Errorf("events: %v", r.events)
		}
	})
}

func TestThrottlesAreSeenAndWarnedOfOnce(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{}, func(cfg *shard.Config) {
		cfg.Client = kinesis.New(cfg.Client.(*kinesis.Client).Options(), func(o *kinesis.Options) { o.Retryer = awsretry.NewStandard() })
	})
	f.put(1)
	f.Inject(kinesistest.Fault{Operation: "GetRecords", Kind: kinesistest.Throttle, Times: 6})
	r := f.read(shard.ReadConfig{}, stopAfter(1)).want(shard.Requested, 0, 1)
	logs := f.logs.AllEntries()
	if r.events[shard.Throttled] != 6 || len(logs) != 1 || !strings.Contains(logs[0].Message, "5 times in a row") || logs[0].Data["shard"] != f.first.ID {
		t.Errorf("events %v, logs %v", r.events, logs)
	}
}

func TestDenialEndsTheRead(t *testing.T) {
	t.Parallel()
	together(t, byName(kinesistest.Denied, kinesistest.KMSDisabled), func(t *testing.T, kind kinesistest.FaultKind) {
		consumers(t, func(t *testing.T, consumer func(*fixture) string) {
			f := setUp(t, kinesistest.Config{})
			cfg := shard.ReadConfig{Consumer: consumer(f)}
			f.Inject(kinesistest.Fault{Shard: f.first.ID, Kind: kind})
			_ = wantError[*retry.DeniedError](t, f.read(cfg, nil).err)
		})
	})
}

func TestDeletedStreamIsNoShardEnd(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	r := f.read(shard.ReadConfig{AcceptGaps: true}, func(*recorder, *shard.Page) error {
		f.Inject(kinesistest.Fault{Kind: kinesistest.NotFound})
		return nil
	})
	if _ = wantError[*retry.NotFoundError](t, r.err); r.shutdowns[0].Reason != shard.Requested {
		t.Errorf("got %+v", r.shutdowns)
	}
}

func TestRecreatedStreamIsNotRead(t *testing.T) {
	t.Parallel()
	consumers(t, func(t *testing.T, consumer func(*fixture) string) {
		f := setUp(t, kinesistest.Config{IdleEventInterval: 10 * time.Millisecond})
		cfg := shard.ReadConfig{Consumer: consumer(f), AcceptGaps: true}
		running := f.read(cfg, func(r *recorder, _ *shard.Page) error {
			if r.pages == 1 {
				f.Recreate()
				f.put(1)
			}
			return nil
		})
		for _, r := range []*recorder{running, f.read(cfg, stopAfter(1))} {
			if _ = wantError[*shard.MismatchError](t, r.err); len(r.data) > 0 {
				t.Errorf("read %q from the new stream", r.data)
			}
		}
	})
}

func TestForeignPositionSkipsNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{Shards: 2})
	f.put(3)
	foreign := f.Put(kinesistest.Record{Shard: f.OpenShards()[1]})
	f.end()
	r := f.read(shard.ReadConfig{From: shard.Progress{Position: shard.At(foreign.Sequence, 0)}}, nil)
	if r.err == nil || !strings.Contains(r.err.Error(), "weir reset") || r.pages > 0 {
		t.Errorf("got %v after %d pages", r.err, r.pages)
	}
}

func TestPassingRefusalsRepeatNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	from := f.put(3)
	f.put(2)
	f.end()
	f.Inject(kinesistest.Fault{Operation: "GetShardIterator", Kind: kinesistest.NotFound, Times: 3})
	f.read(shard.ReadConfig{From: from}, nil).want(shard.ShardEnd, 3, 5)
}
