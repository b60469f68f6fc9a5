// Package microbatch defines what a receiver hands over on each interval, a Batch, and what takes it:
// a Sink, at least once, or an ExactlyOnceSink, which stores positions with its rows.
//
// One batch is written while the next one fills. A shard is checkpointed only after the sink has made
// its rows durable.
package microbatch
