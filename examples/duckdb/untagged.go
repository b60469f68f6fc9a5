//go:build !duckdb_arrow

// The DuckDB driver has its Arrow interface behind the build tag duckdb_arrow. This file makes a plain
// "go run ." work, by running the example in main.go with that tag. Your own program needs only the tag.
package main

import (
	"log"
	"os"
	"os/exec"
)

func goWithTag(verb string, args ...string) error {
	cmd := exec.Command("go", append([]string{verb, "-tags=duckdb_arrow"}, args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func main() {
	if err := goWithTag("run", "."); err != nil {
		log.Fatal(err)
	}
}
