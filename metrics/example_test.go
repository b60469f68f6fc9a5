package metrics_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/checkpoint/memory"
	"github.com/weir/weir/metrics"
	"github.com/weir/weir/microbatch"
	"github.com/weir/weir/receiver"
	"github.com/weir/weir/shard"
	"github.com/weir/weir/shard/kinesistest"
)

func Example() {
	server, err := kinesistest.Start(kinesistest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	server.Put(kinesistest.Record{PartitionKey: "k", Data: []byte("hello")})

	var r *receiver.Receiver
	collector := metrics.NewCollector(func() receiver.Stats { return r.Stats() })
	r, err = receiver.New(receiver.Config{
		Kinesis:     server.Client(),
		Stream:      server.Stream(),
		Checkpoints: memory.New(),
		Sink:        microbatch.SinkFunc(func(context.Context, *microbatch.Batch) error { return nil }),
		Until:       shard.Latest(),
		OnBatch:     collector.OnBatch,
	})
	if err != nil {
		log.Fatal(err)
	}
	registry := prometheus.NewRegistry() // serve it with promhttp.HandlerFor
	registry.MustRegister(collector)
	if err := r.Run(context.Background()); err != nil {
		log.Fatal(err)
	}

	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range families {
		if strings.HasPrefix(f.GetName(), "weir_rows") {
			fmt.Println(f.GetName(), f.Metric[0].GetCounter().GetValue())
		}
	}
	// Output: weir_rows_total 1
}
