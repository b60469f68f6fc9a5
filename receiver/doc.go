// Package receiver reads an Amazon Kinesis stream and hands its records to a sink as Arrow
// micro-batches, checkpointing each shard only once its rows are durable.
//
// A Receiver is one worker. It leases its share of the shards, runs one record processor for each, and
// writes one batch while the next one fills. Start the same program again, on the same checkpoint
// store, for a second worker.
//
// With Config.Sink every record arrives at least once, and exactly once unless a worker crashes or
// loses a lease. With Config.ExactlyOnce, such as a dataset, it arrives exactly once whatever happens.
package receiver
