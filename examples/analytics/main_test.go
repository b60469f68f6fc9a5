package main

func Example() {
	main()
	// Output:
	// DE 997.00
	// JP 994.00
	// NZ 998.00
}
