package memory_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/checkpoint/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) checkpoint.Store { return memory.New() })
}

// Give the store to receiver.Config.Checkpoints. A second receiver on it resumes where the first stopped.
func ExampleNew() {
	store := memory.New()

	rows, err := store.Scan(context.Background())
	fmt.Println(len(rows), err)
	// Output: 0 <nil>
}
