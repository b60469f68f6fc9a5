package kinesistest

import (
	"context"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
)

// Client returns an SDK client for this server. It reads nothing from the
// environment, and does not retry, so that every fault reaches its caller.
//
// In smithy-go v1.31 the subscriptions of one client share a decoder, which the
// race detector reports. Code that subscribes by itself can take a client for each.
func (s *Server) Client() *kinesis.Client {
	return kinesis.New(kinesis.Options{
		Region:       region,
		BaseEndpoint: aws.String(s.url),
		Retryer:      aws.NopRetryer{},
		HTTPClient:   &http.Client{Transport: s.transport},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "kinesistest", SecretAccessKey: "kinesistest"}, nil
		}),
	})
}

// newTransport keeps a connection for each shard of a large stream.
func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 2048, DisableCompression: true}
}
