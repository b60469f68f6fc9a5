package kinesistest_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/shard/kinesistest"
)

func (f *fixture) wantShards(filter *types.ShardFilter, want ...int) {
	f.t.Helper()
	var got []int
	for _, sh := range f.list(filter) {
		n, err := strconv.Atoi(strings.TrimPrefix(*sh.ShardId, "shardId-"))
		f.check(err)
		got = append(got, n)
	}
	if !slices.Equal(got, want) {
		f.t.Fatalf("listed shards %v, want %v", got, want)
	}
}

func TestSplitAndMerge(t *testing.T) {
	f := start(t, kinesistest.Config{MaxPageRecords: 1})
	f.put("a")
	f.put("b")
	name := aws.String(f.Stream())
	_, err := f.sdk.SplitShard(f.ctx, &kinesis.SplitShardInput{StreamName: name, ShardToSplit: aws.String(shard0), NewStartingHashKey: aws.String("10")})
	f.check(err)

	first := f.get(f.oldest(shard0))
	last := f.get(first.NextShardIterator)
	f.wantData(last.Records, "b")
	if first.ChildShards != nil || last.NextShardIterator != nil || len(last.ChildShards) != 2 ||
		*last.ChildShards[0].HashKeyRange.EndingHashKey != "9" || last.ChildShards[1].ParentShards[0] != shard0 {
		t.Fatalf("pages are %+v and %+v", first, last)
	}

	halves := f.OpenShards()
	_, err = f.sdk.MergeShards(f.ctx, &kinesis.MergeShardsInput{StreamName: name, ShardToMerge: &halves[1], AdjacentShardToMerge: &halves[0]})
	f.check(err)
	shards := f.list(nil)
	root, child := shards[0], shards[3]
	if *child.ParentShardId != halves[1] || *child.AdjacentParentShardId != halves[0] ||
		*child.HashKeyRange.StartingHashKey != "0" || *child.HashKeyRange.EndingHashKey != *root.HashKeyRange.EndingHashKey ||
		root.SequenceNumberRange.EndingSequenceNumber == nil || child.SequenceNumberRange.EndingSequenceNumber != nil {
		t.Fatalf("root %+v, child %+v", root, child)
	}
	if got := f.get(f.oldest(halves[0])).ChildShards; len(got) != 1 || len(got[0].ParentShards) != 2 {
		t.Fatalf("a merged shard's children are %+v", got)
	}
	if got := f.put("c").Shard; got != *child.ShardId {
		t.Fatalf("a put went to %s", got)
	}
}

func TestBadReshardsChangeNothing(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 2})
	left, _, err := f.Split(shard0)
	f.check(err)
	before := f.OpenShards()
	for _, pair := range [][2]string{{left, shard1}, {left, left}, {shard0, shard1}, {left, "absent"}} {
		if _, err := f.Merge(pair[0], pair[1]); err == nil {
			t.Errorf("merged %v", pair)
		}
	}
	if _, _, err := f.Split(shard0); err == nil {
		t.Error("split a closed shard")
	}
	if got := f.OpenShards(); !slices.Equal(got, before) {
		t.Errorf("open shards are %v, were %v", got, before)
	}
}

func TestListingFiltersAndExpiry(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 2, MaxPageShards: 1})
	before := f.Now()
	f.Advance(time.Hour)
	_, _, err := f.Split(shard0)
	f.check(err)
	f.Advance(time.Hour)
	f.wantShards(nil, 0, 1, 2, 3)
	if n := f.Calls("ListShards"); n != 4 {
		t.Errorf("listed in %d pages, want 4", n)
	}
	f.wantShards(&types.ShardFilter{Type: "AT_LATEST"}, 1, 2, 3)
	f.wantShards(&types.ShardFilter{Type: "AT_TRIM_HORIZON"}, 0, 1)
	f.wantShards(&types.ShardFilter{Type: "AT_TIMESTAMP", Timestamp: &before}, 0, 1)
	f.wantShards(&types.ShardFilter{Type: "FROM_TIMESTAMP", Timestamp: aws.Time(f.Now())}, 1, 2, 3)
	f.wantShards(&types.ShardFilter{Type: "AFTER_SHARD_ID", ShardId: aws.String(shard1)}, 2, 3)

	f.Advance(24 * time.Hour)
	f.wantShards(nil, 1, 2, 3)
	_, err = f.seek(kinesis.GetShardIteratorInput{ShardIteratorType: "TRIM_HORIZON"})
	f.wantCode(err, notFound)

	_, err = f.sdk.IncreaseStreamRetentionPeriod(f.ctx, &kinesis.IncreaseStreamRetentionPeriodInput{StreamName: aws.String("events"), RetentionPeriodHours: aws.Int32(48)})
	f.check(err)
	f.wantShards(nil, 1, 2, 3)
	if got := *f.summary().RetentionPeriodHours; got != 48 {
		t.Errorf("retention is %d hours, want 48", got)
	}
}

func TestListingTokenRules(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 3})
	name := aws.String(f.Stream())
	out, err := f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{StreamName: name, MaxResults: aws.Int32(2)})
	f.check(err)
	_, err = f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{StreamName: name, NextToken: out.NextToken})
	f.wantCode(err, invalid)
	f.Advance(301 * time.Second)
	_, err = f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{NextToken: out.NextToken})
	f.wantCode(err, "ExpiredNextTokenException")
}

func TestRecreate(t *testing.T) {
	f := start(t, kinesistest.Config{})
	old, it, created := f.put("old"), f.oldest(shard0), f.summary().StreamCreationTimestamp
	f.Recreate()
	f.put("new")
	if got := *f.summary().StreamCreationTimestamp; !got.After(*created) || got.After(f.Now()) {
		t.Errorf("created at %v, and before at %v", got, created)
	}
	f.wantData(f.get(f.oldest(shard0)).Records, "new")
	_, err := f.tryGet(it)
	f.wantCode(err, notFound)
	_, err = f.seek(kinesis.GetShardIteratorInput{ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: &old.Sequence})
	f.wantCode(err, invalid)
	_, err = f.sdk.ListShards(f.ctx, &kinesis.ListShardsInput{StreamName: aws.String("events"), StreamCreationTimestamp: created})
	f.wantCode(err, notFound)
}

func TestDateFollowsTheServiceClock(t *testing.T) {
	f := start(t, kinesistest.Config{})
	f.Advance(48 * time.Hour)
	before := f.Now().Truncate(time.Second)
	date, _ := awsmiddleware.GetServerTime(f.get(f.oldest(shard0)).ResultMetadata)
	if date.Before(before) || date.After(f.Now()) || time.Until(date) < 47*time.Hour {
		t.Errorf("Date is %v at %v", date, before)
	}
}

func TestBadConfigNamesTheField(t *testing.T) {
	for field, cfg := range map[string]kinesistest.Config{
		"Stream": {Stream: "a b"}, "Shards": {Shards: -1}, "Retention": {Retention: time.Minute}, "Trimmed": {Trimmed: 9},
		"MaxPageRecords": {MaxPageRecords: 10_001}, "MaxPageShards": {MaxPageShards: -1}, "ConsumerDelay": {ConsumerDelay: -1},
		"Addr": {Addr: "127.0.0.1:99999"},
	} {
		if _, err := kinesistest.Start(cfg); err == nil || !strings.Contains(err.Error(), "Config."+field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestMistakesInATestPanic(t *testing.T) {
	f := start(t, kinesistest.Config{})
	for field, mistake := range map[string]func(){
		"Record.Shard":    func() { f.Put(kinesistest.Record{Shard: shard1}) },
		"Fault.Kind":      func() { f.Inject(kinesistest.Fault{}) },
		"Fault.Operation": func() { f.Inject(kinesistest.Fault{Operation: "GetRecord", Kind: kinesistest.Hang}) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, field) {
					t.Errorf("%s: got %s", field, got)
				}
			}()
			mistake()
		}()
	}
}

func TestAggregateMatchesAWS(t *testing.T) {
	// Encoded by AWS's aws-kinesis-agg 4.2.8.
	const want = "84mawgoGdXNlci0xGhwIABoYeyJpZCI6MSwiZXZlbnQiOiJsb2dpbiJ9qpNzXiXmco+vXFthje9z0g=="
	got := kinesistest.Aggregate(kinesistest.Record{PartitionKey: "user-1", Data: []byte(`{"id":1,"event":"login"}`)})
	if base64.StdEncoding.EncodeToString(got) != want {
		t.Errorf("got %x", got)
	}

	got = kinesistest.Aggregate(kinesistest.Record{PartitionKey: "a"}, kinesistest.Record{PartitionKey: "b"}, kinesistest.Record{PartitionKey: "a"})
	const message = "\x0a\x01a\x0a\x01b" + "\x1a\x04\x08\x00\x1a\x00" + "\x1a\x04\x08\x01\x1a\x00" + "\x1a\x04\x08\x00\x1a\x00"
	if string(got[4:len(got)-16]) != message {
		t.Errorf("with a repeated key, got %x", got)
	}
}
