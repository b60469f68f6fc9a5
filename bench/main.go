// Command bench measures weir against the usual way to land Kinesis records
// in Parquet from Go: the stock SDK, encoding/json, Arrow builders and pqarrow.
//
// The server, and each run of each side, is a process of its own, so CPU time
// and peak memory are those of a whole process. The sides take turns, and a
// ratio is the median over those turns. Run with -h for the cases.
//
// It exits 1 if a run fails or if the sides' rows differ. A missed target
// shows in the table only, since timing depends on the machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	cases    []benchCase
	runs     int
	scale    float64
	dir      string
	profiles string
	svg      string
}

func main() {
	runIfChild()
	opts, err := parseFlags(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, opts, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	names := flags.String("cases", "", "the cases to run, with commas")
	flags.IntVar(&o.runs, "runs", 3, "runs of each side")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the number of records; the targets are for 1")
	flags.StringVar(&o.dir, "dir", "", "a `folder` on the disk to write to (default the temporary folder)")
	flags.StringVar(&o.profiles, "profiles", "", "write a CPU profile of each run of weir to this `folder`")
	flags.StringVar(&o.svg, "svg", "", "write a bar chart to this `file`")
	flags.Usage = func() {
		fmt.Fprintln(flags.Output(), "Usage: go run . [flags]")
		flags.PrintDefaults()
		fmt.Fprintln(flags.Output(), "Cases (volume, busy and memory need about 5 GiB of memory and 3 GiB of disk):")
		for _, c := range allCases {
			fmt.Fprintf(flags.Output(), "  %-8s %s\n", c.name, c.about)
		}
	}
	_ = flags.Parse(args) // exits on an error
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: name cases with -cases", flags.Arg(0))
	case o.runs < 1 || !(o.scale > 0):
		return o, errors.New("-runs and -scale must be above zero")
	case *names == "":
		o.cases = allCases
		return o, nil
	}
	for name := range strings.SplitSeq(*names, ",") {
		i := slices.IndexFunc(allCases, func(c benchCase) bool { return c.name == name })
		if i < 0 {
			return o, fmt.Errorf("no case is named %q: -h lists them", name)
		}
		o.cases = append(o.cases, allCases[i])
	}
	return o, nil
}

// run goes on after a case that fails, so that one fault does not hide the other figures.
func run(ctx context.Context, opts options, out, progress io.Writer) (err error) {
	if opts.dir, err = os.MkdirTemp(opts.dir, "weir-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(opts.dir)) }()
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o755); err != nil {
			return err
		}
	}
	b := &bench{options: opts, progress: progress}
	for _, c := range opts.cases {
		if ctx.Err() != nil {
			break
		}
		b.current = c.name
		if failure := c.run(ctx, b); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", c.name, failure))
		}
	}
	b.report.print(out, opts)
	if opts.svg != "" {
		err = errors.Join(err, writeChart(opts.svg, b.report.comparisons))
	}
	return err
}
