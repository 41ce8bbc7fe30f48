package cloud

import "net/netip"

// IsGuestAddress reports whether a server on the subnet can have the address.
func IsGuestAddress(text string, subnet netip.Prefix, gateway string) bool {
	address, _ := netip.ParseAddr(text)
	return subnet.Contains(address) && text != gateway
}
