// Package shard reads the shards of an Amazon Kinesis stream.
//
// [Open] returns a [Stream], which lists shards and follows the service's clock. [Stream.Read] gives
// one shard's records to a [Processor], page by page and in order, by polling or by enhanced fan-out.
// It unpacks KPL aggregates, resumes after any [Position], outlasts throttling and outages, and stops
// with a [GapError] where records may have aged out unread.
//
// The package stores nothing, and leaves it to the caller to read a child shard after its parents.
// Package receiver does both.
package shard
