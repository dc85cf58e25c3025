package main

func Example() {
	main()
	// Output:
	// order-1: placed as event 1, with 30.00 USD reserved in all
	// order-1: already placed, as event 1
	// order-2: refused, insufficient
	// order-3: placed as event 2, with 38.00 USD reserved in all
	// 2 events, 2 rows, 38.00 USD reserved
}
