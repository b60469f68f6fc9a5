// Package storetest checks that a checkpoint.Store keeps its contract. Every store in this module
// passes it, and one of your own should.
package storetest
