package kinesistest

import (
	"context"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
)

// Client returns an SDK client for this server. It reads nothing from the
// environment, and does not retry, so that every fault reaches its caller.
func (s *Server) Client() *kinesis.Client {
	return kinesis.New(kinesis.Options{
		Region:       region,
		BaseEndpoint: aws.String(s.url),
		Retryer:      aws.NopRetryer{},
		HTTPClient:   httpClient{s.transport},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "kinesistest", SecretAccessKey: "kinesistest"}, nil
		}),
	})
}

// newTransport keeps a connection for each shard of a large stream.
func newTransport() *http.Transport {
	return &http.Transport{MaxIdleConnsPerHost: 2048, DisableCompression: true}
}

type httpClient struct{ transport *http.Transport }

// Do hides the WriteTo method of the request's body. The SDK closes the body
// as soon as an answer begins; net/http may call WriteTo after that, takes its
// error for a failed write, and closes the connection under the answer.
func (c httpClient) Do(req *http.Request) (*http.Response, error) {
	if req.Body != nil && req.Body != http.NoBody {
		plain := *req
		plain.Body = struct{ io.ReadCloser }{req.Body}
		req = &plain
	}
	return c.transport.RoundTrip(req)
}
