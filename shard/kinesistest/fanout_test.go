package kinesistest_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/shard/kinesistest"
)

type events = *kinesis.SubscribeToShardEventStream

var fromOldest = types.StartingPosition{Type: "TRIM_HORIZON"}

func (f *fixture) register() (*types.Consumer, error) {
	out, err := f.sdk.RegisterStreamConsumer(f.ctx, &kinesis.RegisterStreamConsumerInput{StreamARN: aws.String(f.ARN()), ConsumerName: aws.String("job")})
	if err != nil {
		return nil, err
	}
	return out.Consumer, nil
}

func (f *fixture) activeConsumer() *string {
	f.t.Helper()
	c, err := f.register()
	f.check(err)
	f.Advance(time.Second)
	return c.ConsumerARN
}

func (f *fixture) trySubscribe(arn *string, from types.StartingPosition) (events, error) {
	out, err := f.Client().SubscribeToShard(f.ctx, &kinesis.SubscribeToShardInput{ConsumerARN: arn, ShardId: aws.String(shard0), StartingPosition: &from})
	if err != nil {
		return nil, err
	}
	f.t.Cleanup(func() { _ = out.GetStream().Close() })
	return out.GetStream(), nil
}

func (f *fixture) subscribe(arn *string, from types.StartingPosition) events {
	f.t.Helper()
	es, err := f.trySubscribe(arn, from)
	f.check(err)
	return es
}

func (f *fixture) next(es events) types.SubscribeToShardEvent {
	f.t.Helper()
	e, ok := (<-es.Events()).(*types.SubscribeToShardEventStreamMemberSubscribeToShardEvent)
	if !ok {
		f.t.Fatalf("the subscription ended with %v", es.Err())
	}
	return e.Value
}

// drain counts the events that are left, and returns the error after them.
func drain(es events) (int, error) {
	n := 0
	for range es.Events() {
		n++
	}
	return n, es.Err()
}

func TestConsumerLifeCycle(t *testing.T) {
	f := start(t, kinesistest.Config{ConsumerDelay: time.Hour})
	c, err := f.register()
	f.check(err)
	_, err = f.register()
	f.wantCode(err, inUse)
	_, err = f.trySubscribe(c.ConsumerARN, fromOldest)
	f.wantCode(err, inUse)

	f.Advance(time.Hour)
	out, err := f.sdk.DescribeStreamConsumer(f.ctx, &kinesis.DescribeStreamConsumerInput{StreamARN: aws.String(f.ARN()), ConsumerName: c.ConsumerName})
	f.check(err)
	if d := out.ConsumerDescription; c.ConsumerStatus != "CREATING" || d.ConsumerStatus != "ACTIVE" || *d.ConsumerARN != *c.ConsumerARN {
		t.Fatalf("registered %+v, described %+v", c, d)
	}

	es := f.subscribe(c.ConsumerARN, fromOldest)
	_, err = f.sdk.DeregisterStreamConsumer(f.ctx, &kinesis.DeregisterStreamConsumerInput{ConsumerARN: c.ConsumerARN})
	f.check(err)
	_, err = drain(es)
	f.wantCode(err, notFound)
	_, err = f.register()
	f.check(err)
	_, err = f.trySubscribe(c.ConsumerARN, fromOldest)
	f.wantCode(err, notFound)
}

func TestSubscriptionPushesUntilTheShardEnds(t *testing.T) {
	f := start(t, kinesistest.Config{IdleEventInterval: time.Hour})
	a := f.put("a")
	es := f.subscribe(f.activeConsumer(), fromOldest)
	e := f.next(es)
	f.wantData(e.Records, "a")
	if *e.ContinuationSequenceNumber != a.Sequence {
		t.Errorf("continuation is %s, want %s", *e.ContinuationSequenceNumber, a.Sequence)
	}
	f.Put(kinesistest.Record{Data: make([]byte, 10<<20)})
	if e = f.next(es); len(e.Records) != 1 || len(e.Records[0].Data) != 10<<20 {
		t.Fatalf("got %d records, want one of 10 MiB", len(e.Records))
	}
	_, _, err := f.Split(shard0)
	f.check(err)
	if e = f.next(es); e.ContinuationSequenceNumber != nil || len(e.ChildShards) != 2 {
		t.Fatalf("the last event is %+v", e)
	}
	if n, err := drain(es); n != 0 || err != nil {
		t.Fatalf("after the end: %d events, %v", n, err)
	}
}

func TestRenewalFromAnIdleContinuation(t *testing.T) {
	f := start(t, kinesistest.Config{IdleEventInterval: time.Millisecond})
	arn := f.activeConsumer()
	f.put("a")
	es := f.subscribe(arn, types.StartingPosition{Type: "LATEST"})
	first, second := f.next(es), f.next(es)
	f.wantData(append(first.Records, second.Records...))
	if *first.ContinuationSequenceNumber >= *second.ContinuationSequenceNumber {
		t.Fatal("the continuation number did not advance")
	}
	f.Advance(5 * time.Minute)
	_, err := drain(es)
	f.check(err)
	f.put("b")
	es = f.subscribe(arn, types.StartingPosition{Type: "AFTER_SEQUENCE_NUMBER", SequenceNumber: second.ContinuationSequenceNumber})
	f.wantData(f.next(es).Records, "b")
}

func TestTakeover(t *testing.T) {
	f := start(t, kinesistest.Config{TakeoverAfter: 2 * time.Minute})
	arn := f.activeConsumer()
	f.put("a")
	first := f.subscribe(arn, fromOldest)
	_, err := f.trySubscribe(arn, fromOldest)
	f.wantCode(err, inUse)
	f.Advance(2 * time.Minute)
	f.wantData(f.next(f.subscribe(arn, fromOldest)).Records, "a")
	_, err = drain(first)
	f.wantCode(err, inUse)
}

func TestSubscriptionFaults(t *testing.T) {
	for _, c := range []struct {
		kind   kinesistest.FaultKind
		events int
		code   string
	}{
		{kinesistest.Silence, 0, ""},
		{kinesistest.CutBody, 0, ""}, // the SDK takes a cut for a clean end
		{kinesistest.KMSThrottle, 0, "KMSThrottlingException"},
		{kinesistest.BrokenSubscription, 1, "InternalFailureException"},
	} {
		t.Run(c.kind.String(), func(t *testing.T) {
			f := start(t, kinesistest.Config{SubscriptionLife: time.Second})
			arn := f.activeConsumer()
			f.put("a")
			f.Inject(kinesistest.Fault{Kind: c.kind})
			if n, err := drain(f.subscribe(arn, fromOldest)); n != c.events || code(err) != c.code {
				t.Fatalf("got %d events, then %v", n, err)
			}
		})
	}
}

func TestCloseEndsASubscriptionThatIsNotRead(t *testing.T) {
	f := start(t, kinesistest.Config{MaxPageRecords: 1})
	const records = 32 // more than the sockets hold
	for range records {
		f.Put(kinesistest.Record{Data: make([]byte, 512<<10)})
	}
	es := f.subscribe(f.activeConsumer(), fromOldest)
	f.next(es)
	f.put("a blocked write holds no lock")
	f.Close()
	_, _ = drain(es) // with an error or without, by where the cut fell
	f.check(f.ctx.Err())
}
