// Package checkpoint defines where a receiver keeps its positions and leases, and the rule by which a
// position may move.
//
// Pick a Store from a sub-package: dynamo for workers on several machines, folder for one process, and
// memory for tests. A store of your own needs only a compare-and-set on single rows; package storetest
// checks it.
package checkpoint
