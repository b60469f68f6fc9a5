// Package arrow18 presents a batch's Arrow v15 records as arrow-go/v18 records, which DuckDB, ADBC and
// Iceberg libraries take. No value is copied.
//
// Whatever this package returns holds its own references to the v15 records. It stays valid until it
// is released, after the sink has returned too, and so does any column or slice that is retained from
// it. Memory that is held past the sink's return is outside the receiver's budget. Both versions see
// the same bytes, so neither may change them.
package arrow18
