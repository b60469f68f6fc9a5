package storetest_test

import (
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/checkpoint/storetest"
)

// A store's test is one call. Declare the function at the top level, as TestContract.
func ExampleRun() {
	testContract := func(t *testing.T) {
		storetest.Run(t, func(*testing.T) checkpoint.Store { return memory.New() })
	}
	_ = testContract
}
