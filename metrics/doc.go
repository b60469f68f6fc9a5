// Package metrics exports a receiver's state to Prometheus, under the prefix weir_.
//
// A Collector reads receiver.Stats at each scrape, so it costs the data path nothing, and a shard that
// the worker no longer holds takes its series with it. For several receivers in one process, register
// each collector through prometheus.WrapRegistererWith, under a label of its own.
package metrics
