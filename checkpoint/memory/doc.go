// Package memory keeps checkpoints for the life of the process: for tests, and for jobs that start
// afresh each time.
package memory
