package shard_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func TestOpenNamesTheCure(t *testing.T) {
	t.Parallel()
	type change = func(*kinesistest.Server, *shard.Config)
	inject := func(kind kinesistest.FaultKind) change {
		return func(s *kinesistest.Server, cfg *shard.Config) {
			s.Inject(kinesistest.Fault{Kind: kind})
			if kind == kinesistest.Hang {
				cfg.CallTimeout = 50 * time.Millisecond
			}
		}
	}
	together(t, map[string]change{
		"Client is nil":      func(_ *kinesistest.Server, cfg *shard.Config) { cfg.Client = (*kinesis.Client)(nil) },
		"is not a stream":    func(_ *kinesistest.Server, cfg *shard.Config) { cfg.Stream = "arn:aws:sqs:us-east-1:1:stream/x" },
		"CallTimeout":        func(_ *kinesistest.Server, cfg *shard.Config) { cfg.CallTimeout = -1 },
		"was not found":      func(_ *kinesistest.Server, cfg *shard.Config) { cfg.Stream = "other" },
		"check the endpoint": func(s *kinesistest.Server, _ *shard.Config) { s.Close() },
		"and the network":    inject(kinesistest.Hang),
		"IAM policy":         inject(kinesistest.Denied),
		"blank":              inject(kinesistest.BlankAnswer),
		"supply AWS credentials": func(s *kinesistest.Server, cfg *shard.Config) {
			cfg.Client = kinesis.New(s.Client().Options(), func(o *kinesis.Options) {
				o.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
					return aws.Credentials{}, errors.New("none")
				})
			})
		},
	}, func(t *testing.T, change change) {
		server := kinesistest.New(t, kinesistest.Config{})
		cfg := shard.Config{Client: server.Client(), Stream: server.Stream()}
		change(server, &cfg)
		_, cure, _ := strings.Cut(strings.ReplaceAll(t.Name(), "_", " "), "/")
		if _, err := shard.Open(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), cure) {
			t.Errorf("got %v", err)
		}
	})
}

func TestShardsOutlastsFaultsBetweenPages(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{Shards: 5, MaxPageShards: 2})
	children := f.end()
	merged := must(f.Merge(children[0], children[1]))
	byARN := must(shard.Open(t.Context(), shard.Config{Client: f.Client(), Stream: f.ARN()}))
	for _, kind := range []kinesistest.FaultKind{kinesistest.BlankAnswer, kinesistest.ExpiredToken, kinesistest.NotFound, kinesistest.Throttle} {
		f.Inject(kinesistest.Fault{Operation: "ListShards", Kind: kind, Every: 2, Times: 2})
		shards := must(byARN.Shards(t.Context()))
		if len(shards) != 8 || !slices.IsSorted(ids(shards)) || !shards[0].Closed || shards[1].Closed ||
			shards[7].ID != merged || !slices.Equal(shards[7].Parents, children) || shards[7].LastHashKey != shards[0].LastHashKey {
			t.Errorf("%s: got %+v", kind, shards)
		}
	}
	f.Recreate()
	_, err := f.stream.Shards(t.Context())
	if e := wantError[*shard.MismatchError](t, err); !e.Stored.Equal(f.stream.Identity()) {
		t.Errorf("got %v", e)
	}
}

func TestProbe(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{})
	for _, operation := range []string{"GetShardIterator", "GetRecords"} {
		remove := f.Inject(kinesistest.Fault{Operation: operation, Kind: kinesistest.Throttle})
		if err := f.stream.Probe(t.Context()); err != nil {
			t.Errorf("throttled %s: %v", operation, err)
		}
		remove()
		remove = f.Inject(kinesistest.Fault{Operation: operation, Kind: kinesistest.Denied})
		if e := wantError[*retry.DeniedError](t, f.stream.Probe(t.Context())); e.Call.Action != "kinesis:"+operation {
			t.Errorf("got %v", e)
		}
		remove()
	}
}

func TestBoundsFollowTheServiceClock(t *testing.T) {
	t.Parallel()
	f := setUp(t, kinesistest.Config{Shards: 2})
	f.Advance(48 * time.Hour)
	before := f.Now()
	origin := must(f.stream.ResolveStart(t.Context(), shard.Latest()))
	after := f.Now()
	if origin.Time.After(after) || origin.Time.Before(before.Truncate(time.Second)) || origin.Time.Nanosecond() != 0 ||
		origin.NewestShard != f.OpenShards()[1] || !origin.Stream.Equal(f.stream.Identity()) {
		t.Errorf("at %s got %+v", after, origin)
	}
	f.Advance(time.Hour)
	before = f.Now()
	if stop := must(f.stream.ResolveStop(t.Context(), shard.Latest())); !stop.After(before) || stop.After(f.Now().Add(time.Second)) {
		t.Errorf("at %s caught up is %s", before, stop)
	}
	if stop := must(f.stream.ResolveStop(t.Context(), shard.Bound{})); !stop.IsZero() {
		t.Errorf("never is %s", stop)
	}
	if _, err := f.stream.ResolveStart(t.Context(), shard.Time(f.Now().Add(time.Hour))); err == nil {
		t.Error("a start in the future was accepted")
	}
	if err := errors.Join(f.stream.CheckStart(origin), f.stream.CheckStart(shard.Origin{})); err != nil {
		t.Error(err)
	}
	ancient := shard.Origin{Time: time.Unix(1, 0)}
	_ = wantError[*shard.GapError](t, f.stream.CheckStart(ancient))
	if err := setUp(t, kinesistest.Config{}).stream.CheckStart(ancient); err != nil {
		t.Errorf("a young stream has lost nothing: %v", err)
	}
}
