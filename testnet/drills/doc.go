// Package drills puts real consilium processes through what a hospital's network
// can do to them: kills, freezes, partitions, a proxy, a confined service, a full disk, another CPU.
//
// The drills take minutes and need Linux, root, iproute2 and qemu-user, so they sit behind a build tag:
//
//	go test -tags drills -timeout 0 -v ./testnet/drills
//
// Add -summing slices to run them with the updates summed in slices.
package drills
