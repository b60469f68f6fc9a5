package kinesistest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"go.uber.org/goleak"

	"github.com/weir/weir/shard/kinesistest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	shard0 = "shardId-000000000000"
	shard1 = "shardId-000000000001"

	invalid  = "InvalidArgumentException"
	notFound = "ResourceNotFoundException"
	inUse    = "ResourceInUseException"
	tooFast  = "ProvisionedThroughputExceededException"
)

// fixture is a server with an SDK client.
type fixture struct {
	*kinesistest.Server
	t   *testing.T
	ctx context.Context
	sdk *kinesis.Client
}

func start(t *testing.T, cfg kinesistest.Config) *fixture {
	t.Helper()
	s := kinesistest.New(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &fixture{s, t, ctx, s.Client()}
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) put(data string) kinesistest.Stored {
	return f.Put(kinesistest.Record{PartitionKey: "key", Data: []byte(data)})
}

func (f *fixture) seek(in kinesis.GetShardIteratorInput) (*string, error) {
	in.StreamName = aws.String(f.Stream())
	if in.ShardId == nil {
		in.ShardId = aws.String(shard0)
	}
	out, err := f.sdk.GetShardIterator(f.ctx, &in)
	if err != nil {
		return nil, err
	}
	return out.ShardIterator, nil
}

func (f *fixture) oldest(shard string) *string {
	f.t.Helper()
	it, err := f.seek(kinesis.GetShardIteratorInput{ShardId: &shard, ShardIteratorType: "TRIM_HORIZON"})
	f.check(err)
	return it
}

func (f *fixture) tryGet(it *string) (*kinesis.GetRecordsOutput, error) {
	return f.sdk.GetRecords(f.ctx, &kinesis.GetRecordsInput{ShardIterator: it})
}

func (f *fixture) get(it *string) *kinesis.GetRecordsOutput {
	f.t.Helper()
	out, err := f.tryGet(it)
	f.check(err)
	return out
}

func (f *fixture) summary() *types.StreamDescriptionSummary {
	f.t.Helper()
	out, err := f.sdk.DescribeStreamSummary(f.ctx, &kinesis.DescribeStreamSummaryInput{StreamARN: aws.String(f.ARN())})
	f.check(err)
	return out.StreamDescriptionSummary
}

func (f *fixture) list(filter *types.ShardFilter) []types.Shard {
	f.t.Helper()
	var all []types.Shard
	in := &kinesis.ListShardsInput{StreamName: aws.String(f.Stream()), ShardFilter: filter}
	for {
		out, err := f.sdk.ListShards(f.ctx, in)
		f.check(err)
		if all = append(all, out.Shards...); out.NextToken == nil {
			return all
		}
		in = &kinesis.ListShardsInput{NextToken: out.NextToken}
	}
}

func code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

func (f *fixture) wantCode(err error, want string) {
	f.t.Helper()
	if code(err) != want {
		f.t.Fatalf("got error %v, want %s", err, want)
	}
}

func (f *fixture) wantData(records []types.Record, want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Data))
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("got records %q, want %q", got, want)
	}
}
