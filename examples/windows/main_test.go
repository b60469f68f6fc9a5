package main

func Example() {
	main()
	// Output:
	// 10:00 595.80
	// 10:01 596.80
	// 10:02 597.80
	// 10:03 598.80
	// 10:04 599.80 so far
	// 0 late orders
}
