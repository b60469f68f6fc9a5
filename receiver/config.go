package receiver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/apache/arrow/go/v15/arrow/memory"
	"github.com/sirupsen/logrus"

	"github.com/weir/weir/blockgen"
	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/retry"
	"github.com/weir/weir/shard"
)

// Config describes a Receiver. Kinesis, Stream, Checkpoints and one sink are required; every other
// zero value is a good default.
type Config struct {
	// Kinesis is a *kinesis.Client, or a mock of one.
	Kinesis shard.Client
	// Stream is the stream's name or ARN.
	Stream string
	// Checkpoints holds positions and leases. Workers that share it share the shards.
	Checkpoints checkpoint.Store

	// Sink takes each batch at least once. Set this or ExactlyOnce.
	Sink microbatch.Sink
	// ExactlyOnce stores positions with its rows, as a dataset does. Set this or Sink.
	ExactlyOnce microbatch.ExactlyOnceSink
	// SinkRetry says how a batch is retried after the sink's error or panic, before the receiver stops.
	// By default there are 6 attempts, or up to 10 minutes while the errors are retry.Transient.
	SinkRetry retry.Policy
	// AdoptCheckpoints lets an ExactlyOnce sink that is behind the store skip ahead to it. The records
	// in between never reach that sink.
	AdoptCheckpoints bool

	// Decoder turns records into rows. Nil means blockgen.Raw.
	Decoder blockgen.Decoder
	// AcceptDeadLetters promises that the sink handles Batch.DeadLetters. Without it the first event
	// that cannot be decoded stops the receiver, unless the sink is one that stores them.
	AcceptDeadLetters bool
	// FilterHashRange drops the parts of a KPL aggregate whose keys are outside its shard's range. That
	// avoids rare repeats at a reshard, and loses records of producers that do not send them again.
	FilterHashRange bool

	// From is where the first start reads from; stored positions override it. The default is the
	// oldest record.
	From shard.Bound
	// Until makes the receiver stop by itself once the whole stream is durable up to there.
	// shard.Latest means what the stream held at the start. The default is never.
	Until shard.Bound
	// AcceptGaps goes on, with a warning, when records aged out unread. Without it that is a
	// *shard.GapError.
	AcceptGaps bool

	// BatchInterval is the time between batches: 30 s by default, and at least 10 ms.
	BatchInterval time.Duration
	// BlockInterval is how long a shard's rows collect in one Arrow record: 5 s by default. A batch
	// does not wait for it.
	BlockInterval time.Duration
	// MaxBatchSize, in bytes of Arrow memory, cuts a batch early: 128 MiB by default.
	MaxBatchSize int64
	// MaxMemory, in bytes, covers pages in flight, blocks and batches: 512 MiB by default. A small
	// budget makes batches smaller.
	MaxMemory int64
	// Allocator is the source of Arrow memory. Nil means a pool.
	Allocator memory.Allocator
	// MaxRecordsPerSecond caps this worker's intake over all its shards. Zero means no cap.
	MaxRecordsPerSecond int

	// EventTime names the timestamp column that watermarks follow. Empty means arrival time.
	EventTime string
	// Timers are called between batches, by the wall clock or by the watermark.
	Timers []microbatch.Timer

	// PollInterval is the pause after a shard was found caught up; shorter costs more calls. The
	// default is BatchInterval, kept between 200 ms and 1 s.
	PollInterval time.Duration
	// FanOut names an enhanced fan-out consumer, which is registered if absent. Empty means polling.
	FanOut string

	// Worker names this process in logs and in the store; names need not be unique. The default is the
	// host name.
	Worker string
	// LeaseDuration is how long a silent worker keeps its shards: 10 s by default. Shorter means
	// faster take-over and more calls to the store. Give every worker the same.
	LeaseDuration time.Duration
	// StallTimeout is how long the sink or a reader may be stuck before the worker gives those shards
	// up. It is also the deadline of each call to the sink: 5 minutes by default.
	StallTimeout time.Duration
	// DrainTimeout bounds Stop: 25 s by default.
	DrainTimeout time.Duration

	// Logger takes the logs, with stream, worker and shard as fields. Nil means logrus's standard one.
	Logger logrus.FieldLogger
	// OnBatch, if set, is told of each batch once it is durable. It must return quickly.
	OnBatch func(microbatch.Report)
}

const (
	minBatchInterval = 10 * time.Millisecond
	minLeaseDuration = 100 * time.Millisecond
)

// awsName matches what Kinesis takes as the name of a stream or a consumer.
var awsName = regexp.MustCompile(`^[\w.-]{1,128}$`)

// withDefaults returns a copy of c with its zero values filled in.
func (c Config) withDefaults() Config {
	c.BatchInterval = cmp.Or(c.BatchInterval, 30*time.Second)
	c.PollInterval = cmp.Or(c.PollInterval, min(max(c.BatchInterval, 200*time.Millisecond), time.Second))
	c.LeaseDuration = cmp.Or(c.LeaseDuration, 10*time.Second)
	c.StallTimeout = cmp.Or(c.StallTimeout, 5*time.Minute)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 25*time.Second)
	if c.Worker == "" {
		host, _ := os.Hostname()
		c.Worker = cmp.Or(host, "weir")
	}
	if c.Decoder == nil {
		c.Decoder = blockgen.Raw()
	}
	if c.Logger == nil {
		c.Logger = logrus.StandardLogger()
	}
	return c
}

// validate returns an error that starts with the name of the first field at fault.
func (c Config) validate() error {
	switch {
	case c.Kinesis == nil:
		return errors.New("Kinesis is nil: pass kinesis.NewFromConfig(cfg)")
	case strings.TrimSpace(c.Stream) == "":
		return errors.New("Stream is empty: give the stream's name or ARN")
	case !strings.HasPrefix(c.Stream, "arn:") && !awsName.MatchString(c.Stream):
		return fmt.Errorf("Stream is %q: give an ARN, or a name of up to 128 letters, digits and _.-", c.Stream)
	case c.FanOut != "" && !awsName.MatchString(c.FanOut):
		return fmt.Errorf("FanOut is %q: use up to 128 letters, digits and _.-", c.FanOut)
	case c.Checkpoints == nil:
		return errors.New("Checkpoints is nil: pass a store from checkpoint/dynamo, folder or memory")
	case (c.Sink == nil) == (c.ExactlyOnce == nil):
		return errors.New("Sink or Config.ExactlyOnce must be set, and not both")
	case c.AdoptCheckpoints && c.ExactlyOnce == nil:
		return errors.New("AdoptCheckpoints needs Config.ExactlyOnce: a plain Sink always resumes from the store")
	case c.BatchInterval < minBatchInterval:
		return fmt.Errorf("BatchInterval is %s: use %s or more", c.BatchInterval, minBatchInterval)
	case c.LeaseDuration < minLeaseDuration:
		return fmt.Errorf("LeaseDuration is %s: use %s or more", c.LeaseDuration, minLeaseDuration)
	case c.SinkRetry.Attempts < retry.Unlimited:
		return fmt.Errorf("SinkRetry.Attempts is %d: use a positive number, or retry.Unlimited", c.SinkRetry.Attempts)
	}
	if err := cmp.Or(
		notNegative("BlockInterval", c.BlockInterval), notNegative("PollInterval", c.PollInterval),
		notNegative("StallTimeout", c.StallTimeout), notNegative("DrainTimeout", c.DrainTimeout),
		notNegative("MaxBatchSize", c.MaxBatchSize), notNegative("MaxMemory", c.MaxMemory),
		notNegative("MaxRecordsPerSecond", c.MaxRecordsPerSecond),
		notNegative("SinkRetry.Base", c.SinkRetry.Base), notNegative("SinkRetry.Max", c.SinkRetry.Max),
		notNegative("SinkRetry.Within", c.SinkRetry.Within),
	); err != nil {
		return err
	}
	if c.StallTimeout <= c.PollInterval {
		return fmt.Errorf("StallTimeout is %s: make it longer than Config.PollInterval, %s", c.StallTimeout, c.PollInterval)
	}
	for i, t := range c.Timers {
		if t.Every <= 0 || t.Func == nil {
			return fmt.Errorf("Timers[%d] needs a positive Every and a Func", i)
		}
	}
	return nil
}

func notNegative[T int | int64 | time.Duration](field string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s is %v: use a positive value, or zero for the default", field, value)
	}
	return nil
}
