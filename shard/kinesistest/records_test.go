package kinesistest_test

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/shard/kinesistest"
)

func number(text *string) *big.Int {
	n, _ := new(big.Int).SetString(*text, 10)
	return n
}

func TestRecordsComeBackAsPut(t *testing.T) {
	f := start(t, kinesistest.Config{})
	keys := []string{"", "plain", "q\"uote\\ <é>\x01"}
	base := f.Now().Add(-time.Minute)
	var stored []kinesistest.Stored
	for i := range 1000 {
		stored = append(stored, f.Put(kinesistest.Record{
			PartitionKey: keys[i%3], Data: bytes.Repeat([]byte{byte(i)}, i%7), Arrival: base.Add(time.Duration(i) * time.Millisecond),
		}))
	}
	out := f.get(f.oldest(shard0))
	if len(out.Records) != len(stored) || *out.MillisBehindLatest != 0 || out.ChildShards != nil {
		t.Fatalf("got %d records, lag %d, children %v", len(out.Records), *out.MillisBehindLatest, out.ChildShards)
	}
	previous := new(big.Int)
	for i, r := range out.Records {
		if aws.ToString(r.PartitionKey) != keys[i%3] || (r.PartitionKey == nil) != (i%3 == 0) ||
			!bytes.Equal(r.Data, bytes.Repeat([]byte{byte(i)}, i%7)) ||
			*r.SequenceNumber != stored[i].Sequence || !r.ApproximateArrivalTimestamp.Equal(stored[i].Arrival) {
			t.Fatalf("record %d is %v %x %v, stored as %v", i, *r.SequenceNumber, r.Data, r.ApproximateArrivalTimestamp, stored[i])
		}
		n := number(r.SequenceNumber)
		if len(*r.SequenceNumber) != 56 || previous.Sub(n, previous).Cmp(big.NewInt(1)) <= 0 {
			t.Fatalf("sequence number %v: want 56 digits, and a gap before it", n)
		}
		previous = n
	}
}

func TestPutsAreRoutedByHash(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 5})
	in := &kinesis.PutRecordsInput{StreamARN: aws.String(f.ARN())}
	for i := range 100 {
		in.Records = append(in.Records, types.PutRecordsRequestEntry{PartitionKey: aws.String(fmt.Sprint(i)), Data: fmt.Append(nil, i)})
	}
	_, err := f.sdk.PutRecords(f.ctx, in)
	f.check(err)
	shards, seen := f.list(nil), 0
	for _, sh := range shards {
		for _, r := range f.get(f.oldest(*sh.ShardId)).Records {
			sum := md5.Sum(r.Data)
			hash := new(big.Int).SetBytes(sum[:])
			if hash.Cmp(number(sh.HashKeyRange.StartingHashKey)) < 0 || hash.Cmp(number(sh.HashKeyRange.EndingHashKey)) > 0 {
				t.Errorf("key %s is outside %s", r.Data, *sh.ShardId)
			}
			seen++
		}
		for _, edge := range []*string{sh.HashKeyRange.StartingHashKey, sh.HashKeyRange.EndingHashKey} {
			out, err := f.sdk.PutRecord(f.ctx, &kinesis.PutRecordInput{StreamARN: in.StreamARN, PartitionKey: aws.String("k"), ExplicitHashKey: edge, Data: []byte("x")})
			f.check(err)
			if *out.ShardId != *sh.ShardId {
				t.Errorf("hash %s went to %s, want %s", *edge, *out.ShardId, *sh.ShardId)
			}
		}
	}
	if seen != 100 {
		t.Errorf("read %d records, want 100", seen)
	}
}

func TestABadPutStoresNothing(t *testing.T) {
	f := start(t, kinesistest.Config{})
	_, err := f.sdk.PutRecords(f.ctx, &kinesis.PutRecordsInput{StreamName: aws.String("events"), Records: []types.PutRecordsRequestEntry{
		{Data: []byte("good")}, {Data: []byte("bad"), ExplicitHashKey: aws.String("-1")},
	}})
	f.wantCode(err, invalid)
	_, err = f.sdk.PutRecord(f.ctx, &kinesis.PutRecordInput{StreamName: aws.String("other"), Data: []byte("x")})
	f.wantCode(err, notFound)
	_, err = f.sdk.PutRecord(f.ctx, &kinesis.PutRecordInput{StreamName: aws.String("events"), Data: []byte("x"), DryRun: aws.Bool(true)})
	f.wantCode(err, "DryRunOperationException")
	f.wantData(f.get(f.oldest(shard0)).Records)
}

func TestIteratorTypes(t *testing.T) {
	f := start(t, kinesistest.Config{})
	f.put("a")
	f.Advance(time.Second)
	b := f.put("b")
	f.Put(kinesistest.Record{Data: []byte("c"), Arrival: b.Arrival.Add(-time.Minute)})
	f.Advance(time.Second)
	cases := []struct {
		in   kinesis.GetShardIteratorInput
		want []string
	}{
		{kinesis.GetShardIteratorInput{ShardIteratorType: "TRIM_HORIZON"}, []string{"a", "b", "c", "d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "LATEST"}, []string{"d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: &b.Sequence}, []string{"b", "c", "d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "AFTER_SEQUENCE_NUMBER", StartingSequenceNumber: &b.Sequence}, []string{"c", "d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "AT_TIMESTAMP", Timestamp: &b.Arrival}, []string{"b", "c", "d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "AT_TIMESTAMP", Timestamp: aws.Time(b.Arrival.Add(time.Millisecond))}, []string{"d"}},
		{kinesis.GetShardIteratorInput{ShardIteratorType: "AT_TIMESTAMP", Timestamp: aws.Time(time.Unix(0, 0))}, []string{"a", "b", "c", "d"}},
	}
	iterators := make([]*string, len(cases))
	for i, c := range cases {
		var err error
		iterators[i], err = f.seek(c.in)
		f.check(err)
	}
	f.put("d")
	for i, c := range cases {
		f.wantData(f.get(iterators[i]).Records, c.want...)
	}
}

func TestBadPositionsAreRefused(t *testing.T) {
	f := start(t, kinesistest.Config{Shards: 2})
	other := f.Put(kinesistest.Record{Shard: shard1})
	for _, in := range []kinesis.GetShardIteratorInput{
		{ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: &other.Sequence},
		{ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: aws.String("12")},
		{ShardIteratorType: "AT_SEQUENCE_NUMBER"},
		{ShardIteratorType: "AT_TIMESTAMP"},
		{ShardIteratorType: "AT_TIMESTAMP", Timestamp: aws.Time(f.Now().Add(time.Hour))},
	} {
		_, err := f.seek(in)
		f.wantCode(err, invalid)
	}
	_, err := f.tryGet(aws.String("nonsense"))
	f.wantCode(err, invalid)
	_, err = f.sdk.GetRecords(f.ctx, &kinesis.GetRecordsInput{ShardIterator: f.oldest(shard0), Limit: aws.Int32(10_001)})
	f.wantCode(err, invalid)
}

func TestPagesStopAtTenThousandRecords(t *testing.T) {
	f := start(t, kinesistest.Config{})
	for range 10_000 {
		f.put("")
	}
	f.put("last")
	out := f.get(f.oldest(shard0))
	if len(out.Records) != 10_000 || *out.MillisBehindLatest == 0 {
		t.Fatalf("got %d records with lag %d", len(out.Records), *out.MillisBehindLatest)
	}
	f.wantData(f.get(out.NextShardIterator).Records, "last")
}

func TestAFullPageClosesTheShardForFiveSeconds(t *testing.T) {
	f := start(t, kinesistest.Config{Limits: true})
	f.Put(kinesistest.Record{Data: make([]byte, 10<<20)})
	f.put("next")
	it, began := f.oldest(shard0), f.Now()
	out := f.get(it)
	if len(out.Records) != 1 || len(out.Records[0].Data) != 10<<20 {
		t.Fatalf("got %d records, want one of 10 MiB", len(out.Records))
	}
	f.Advance(began.Add(time.Second).Sub(f.Now())) // however long decoding took
	_, err := f.tryGet(out.NextShardIterator)
	f.wantCode(err, tooFast)
	f.Advance(20 * time.Second)
	f.wantData(f.get(out.NextShardIterator).Records, "next")
}

func TestCallsAreLimitedToFiveASecond(t *testing.T) {
	f := start(t, kinesistest.Config{Limits: true})
	it, began, passed := f.oldest(shard0), time.Now(), 0
	for range 50 {
		if _, err := f.tryGet(it); err == nil {
			passed++
		} else {
			f.wantCode(err, tooFast)
		}
	}
	if most := 5 + int(5*time.Since(began).Seconds()); passed < 5 || passed > most {
		t.Errorf("%d calls passed, want 5 to %d", passed, most)
	}
	f.Advance(time.Second)
	f.get(it)
}

func TestIteratorsExpire(t *testing.T) {
	f := start(t, kinesistest.Config{})
	it := f.oldest(shard0)
	f.Advance(3 * time.Minute)
	next := f.get(it).NextShardIterator
	f.Advance(3 * time.Minute)
	f.get(next)
	_, err := f.tryGet(it)
	f.wantCode(err, "ExpiredIteratorException")
}

func TestTrimmedSequenceNumbers(t *testing.T) {
	trimmed := func(b kinesistest.TrimBehavior) (*fixture, *string, error) {
		f := start(t, kinesistest.Config{Trimmed: b, Retention: time.Hour})
		old := f.put("old")
		f.Advance(61 * time.Minute)
		f.put("new")
		f.wantData(f.get(f.oldest(shard0)).Records, "new")
		it, err := f.seek(kinesis.GetShardIteratorInput{ShardIteratorType: "AT_SEQUENCE_NUMBER", StartingSequenceNumber: &old.Sequence})
		return f, it, err
	}

	f, it, err := trimmed(kinesistest.TrimResume)
	f.check(err)
	f.wantData(f.get(it).Records, "new")

	f, _, err = trimmed(kinesistest.TrimReject)
	f.wantCode(err, invalid)

	f, it, err = trimmed(kinesistest.TrimEmptyPages)
	f.check(err)
	for range 4 {
		out := f.get(it)
		f.wantData(out.Records)
		if *out.MillisBehindLatest != time.Hour.Milliseconds() {
			t.Fatalf("lag is %d ms, want the retention period", *out.MillisBehindLatest)
		}
		it = out.NextShardIterator
		f.Advance(4 * time.Minute)
	}
	f.wantData(f.get(it).Records, "new")
}

func TestConcurrentReadersSeeEveryPutInOrder(t *testing.T) {
	const each = 500
	f := start(t, kinesistest.Config{Shards: 4, MaxPageRecords: 7})
	var wg sync.WaitGroup
	for _, id := range f.OpenShards() {
		it := f.oldest(id)
		wg.Go(func() {
			for i := range each {
				f.Put(kinesistest.Record{Shard: id, Data: fmt.Append(nil, i)})
			}
		})
		wg.Go(func() {
			for next := 0; next < each; {
				out, err := f.tryGet(it)
				if err != nil || len(out.Records) > 7 {
					t.Errorf("got %v, %v", out, err)
					return
				}
				for _, r := range out.Records {
					if string(r.Data) != fmt.Sprint(next) {
						t.Errorf("%s: got %s, want %d", id, r.Data, next)
					}
					next++
				}
				it = out.NextShardIterator
			}
		})
	}
	wg.Wait()
}

func BenchmarkPut(b *testing.B) {
	s := kinesistest.New(b, kinesistest.Config{Shards: 16})
	r := kinesistest.Record{PartitionKey: "user-12345", Data: make([]byte, 290)}
	for i := 1; b.Loop(); i++ {
		if s.Put(r); i%100_000 == 0 {
			s.Recreate()
		}
	}
}

func TestATimestampFindsARecordBeforeOlderOnes(t *testing.T) {
	f := start(t, kinesistest.Config{})
	first := f.put("first")
	for _, data := range []string{"a", "b", "c"} {
		f.Put(kinesistest.Record{Data: []byte(data), Arrival: first.Arrival.Add(-time.Minute)})
	}
	it, err := f.seek(kinesis.GetShardIteratorInput{ShardIteratorType: "AT_TIMESTAMP", Timestamp: &first.Arrival})
	f.check(err)
	f.wantData(f.get(it).Records, "first", "a", "b", "c")
}
