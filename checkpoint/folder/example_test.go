package folder_test

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/weir/weir/checkpoint/folder"
)

// Give the store to receiver.Config.Checkpoints, which opens and closes it.
func ExampleNew() {
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder

	ctx, store := context.Background(), folder.New(dir)
	if _, err := store.Open(ctx); err != nil {
		panic(err)
	}
	defer store.Close(ctx)

	_, err = folder.New(dir).Open(ctx)
	fmt.Println("a second worker is refused:", errors.Is(err, folder.ErrLocked))
	// Output: a second worker is refused: true
}
