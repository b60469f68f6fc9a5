package dataset

import (
	"testing"

	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/microbatch/dataset/internal/storage"
	"github.com/weir/weir/microbatch/sinktest"
)

func runContract(t *testing.T, newStore func(testing.TB) storage.Backend) {
	sinktest.Run(t, func(t *testing.T) sinktest.Fixture {
		store := newStore(t)
		return sinktest.Fixture{
			Open:        func(t *testing.T) microbatch.ExactlyOnceSink { return openWith(t, store, Config{}) },
			Rows:        func(t *testing.T) []sinktest.RowID { rows, _ := plainRead(t, store); return rows },
			DeadLetters: func(t *testing.T) []sinktest.RowID { _, letters := plainRead(t, store); return letters },
		}
	})
}

func TestContractOnDisk(t *testing.T) { runContract(t, newDisk) }

func TestContractOnS3(t *testing.T) {
	t.Parallel()
	server := sharedMinIO(t)
	client, bucket := server.S3(), server.Bucket(t)
	runContract(t, func(tb testing.TB) storage.Backend { return storage.NewS3(client, bucket, tb.Name()) })
}
