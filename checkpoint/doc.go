// Package checkpoint defines where a receiver keeps its positions and leases. The receiver has one
// checkpointer for each shard, which never moves a position back, nor past what was read.
//
// Pick a Store from a sub-package: dynamo for workers on several machines, folder for one process, and
// memory for tests. A store of your own needs only a compare-and-set on single rows; package storetest
// checks it.
package checkpoint
