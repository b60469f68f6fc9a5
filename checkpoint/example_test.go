package checkpoint_test

import (
	"context"
	"fmt"

	"github.com/weir/weir/checkpoint"
	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/shard"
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

func ExampleCheckpointer() {
	ctx := context.Background()
	c := checkpoint.NewCheckpointer("shardId-000000000000", shard.Progress{}, func(_ context.Context, p shard.Progress) error {
		fmt.Println("saved", p.Position)
		return nil
	})
	c.Read(shard.At("20", 0))
	for _, sequence := range []string{"10", "30", "9"} {
		if err := c.Checkpoint(ctx, shard.Progress{Position: shard.At(sequence, 0)}); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// saved 10/0
	// checkpoint out of range: shardId-000000000000 was read up to 20/0, and cannot pass on to 30/0
	// checkpoint out of range: shardId-000000000000 is at 10/0, and cannot go back to 9/0
}
