package kinesistest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"

	"github.com/weir/weir/shard/kinesistest"
)

func TestEachFaultStrikesOnceAndLosesNothing(t *testing.T) {
	type output = kinesis.GetRecordsOutput
	is := func(want string) func(*output, error) bool {
		return func(_ *output, err error) bool { return code(err) == want }
	}
	broken := func(_ *output, err error) bool { return err != nil && code(err) == "" }
	for kind, struck := range map[kinesistest.FaultKind]func(*output, error) bool{
		kinesistest.Throttle:        is(tooFast),
		kinesistest.KMSThrottle:     is("KMSThrottlingException"),
		kinesistest.KMSDisabled:     is("KMSDisabledException"),
		kinesistest.ExpiredIterator: is("ExpiredIteratorException"),
		kinesistest.NotFound:        is(notFound),
		kinesistest.Denied:          is("AccessDeniedException"),
		kinesistest.CutBody:         broken,
		kinesistest.Reset:           broken,
		kinesistest.ServerError: func(_ *output, err error) bool {
			var status interface{ HTTPStatusCode() int }
			return errors.As(err, &status) && status.HTTPStatusCode() == 500
		},
		kinesistest.BlankAnswer: func(out *output, err error) bool {
			return err == nil && out.NextShardIterator == nil && out.MillisBehindLatest == nil
		},
		kinesistest.EmptyPage: func(out *output, err error) bool {
			return err == nil && len(out.Records) == 0 && out.NextShardIterator != nil && *out.MillisBehindLatest > 0
		},
	} {
		t.Run(kind.String(), func(t *testing.T) {
			f := start(t, kinesistest.Config{})
			f.put("a")
			it := f.oldest(shard0)
			f.Inject(kinesistest.Fault{Kind: kind, Times: 1})
			out, err := f.tryGet(it)
			if !struck(out, err) {
				t.Fatalf("got %+v, %v", out, err)
			}
			if err == nil && out.NextShardIterator != nil {
				it = out.NextShardIterator
			}
			f.wantData(f.get(it).Records, "a")
		})
	}
}

func TestFaultsCountOnlyMatchingCalls(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 2})
	f.Inject(kinesistest.Fault{Operation: "GetRecords", Shard: shard1, Kind: kinesistest.Throttle, Every: 3, Times: 2})
	var failed []int
	for i := 1; i <= 10; i++ {
		f.get(f.oldest(shard0))
		if _, err := f.tryGet(f.oldest(shard1)); err != nil {
			failed = append(failed, i)
		}
	}
	if !slices.Equal(failed, []int{3, 6}) || f.Calls("GetRecords") != 20 || f.Calls("") != 40 {
		t.Errorf("calls %v failed, of %d and %d in all", failed, f.Calls("GetRecords"), f.Calls(""))
	}

	remove := f.Inject(kinesistest.Fault{Kind: kinesistest.Throttle})
	_, err := f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{StreamName: aws.String("events")})
	f.wantCode(err, "LimitExceededException")
	remove()
	remove()
	f.list(nil)
}

func TestExpiredTokenSparesTheFirstPage(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 2, MaxPageShards: 1})
	f.Inject(kinesistest.Fault{Kind: kinesistest.ExpiredToken})
	out, err := f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{StreamName: aws.String("events")})
	f.check(err)
	_, err = f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{NextToken: out.NextToken})
	f.wantCode(err, "ExpiredNextTokenException")
}

func TestAHangEnds(t *testing.T) {
	for _, by := range []string{"caller", "remove", "Close"} {
		t.Run(by, func(t *testing.T) {
			f := start(t, kinesistest.Config{})
			it := f.oldest(shard0)
			remove := f.Inject(kinesistest.Fault{Kind: kinesistest.Hang})
			ctx, cancel := context.WithCancel(f.ctx)
			defer cancel()
			done := make(chan error, 1)
			go func() {
				_, err := f.sdk.GetRecords(ctx, &kinesis.GetRecordsInput{ShardIterator: it})
				done <- err
			}()
			for f.Calls("GetRecords") == 0 {
				f.check(ctx.Err())
				time.Sleep(time.Millisecond)
			}
			map[string]func(){"caller": cancel, "remove": remove, "Close": f.Close}[by]()
			if err := <-done; err == nil || f.ctx.Err() != nil || errors.Is(err, context.Canceled) != (by == "caller") {
				t.Fatalf("got %v", err)
			}
		})
	}
}
