// Package blockgen says how records become blocks of Arrow rows: the decoders (Raw, JSON,
// CloudWatchLogs, or your own), their schemas, and the dead letters of events that they cannot store
// exactly.
//
// A block holds one shard's rows. The receiver starts a Builder for each block, feeds it records, and
// finishes it when the block is large or old enough, or when a batch is cut.
package blockgen
