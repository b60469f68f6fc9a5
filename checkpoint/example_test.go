package checkpoint_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/checkpoint/memory"
)

// Of two writes that start from the same row, one wins.
func ExampleStore() {
	ctx, store := context.Background(), memory.New()
	if _, err := store.Open(ctx); err != nil {
		panic(err)
	}
	defer store.Close(ctx)

	for _, token := range []string{"first", "second"} {
		fmt.Println(store.Swap(ctx, checkpoint.Change{Row: checkpoint.Row{Key: "k", Token: token, Value: "{}"}}))
	}
	// Output:
	// <nil>
	// the row was changed by another write
}
