// Package retry repeats calls with random back-off, and tells the errors that are worth another try
// from those that need an operator.
//
// It does not depend on the AWS SDK's own retries: an error that the SDK gave up on because its retry
// bucket was empty is judged by its cause.
package retry
