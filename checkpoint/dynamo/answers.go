package dynamo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// wholeAnswers makes an error of a 200 with no body. The SDK takes that for success with every field
// zero, which would read as a write that landed, an absent row or an empty table. DynamoDB sends "{}"
// at least.
func wholeAnswers(o *dynamodb.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("WholeAnswers", refuseBlank), middleware.After)
	})
}

func refuseBlank(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleDeserialize(ctx, in)
	if r, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil && r.StatusCode == http.StatusOK {
		r.Body = &nonBlank{ReadCloser: r.Body}
	}
	return out, metadata, err
}

type nonBlank struct {
	io.ReadCloser
	seen bool
}

func (b *nonBlank) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.seen = b.seen || n > 0; errors.Is(err, io.EOF) && !b.seen {
		err = fmt.Errorf("the answer was blank: %w", io.ErrUnexpectedEOF)
	}
	return n, err
}
