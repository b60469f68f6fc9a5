// Package sinktest checks that a sink keeps the contract of [microbatch.ExactlyOnceSink].
//
// Call [Run] from a test of your own. Its batches have the row schema of the raw format: weir's six
// columns, and the binary column data.
package sinktest
