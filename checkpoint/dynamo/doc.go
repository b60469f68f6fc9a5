// Package dynamo keeps checkpoints and leases in a DynamoDB table, which any number of workers may
// share.
//
// A receiver creates the table, billed on demand, if it is absent. It needs dynamodb:DescribeTable,
// GetItem, PutItem, DeleteItem and Scan, and CreateTable unless the table exists. To make the table
// yourself, give it the string partition key "weirKey" and no sort key. Use one table for each job and
// stream, in one region: the conditional writes of a global table do not span regions.
package dynamo
