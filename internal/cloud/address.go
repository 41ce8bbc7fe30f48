package cloud

import "net/netip"

// IsIPv4 is false for a text that is no address.
func IsIPv4(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.Is4()
}

// IsGuestAddress reports whether a server on the subnet can have the address.
func IsGuestAddress(text string, subnet netip.Prefix, gateway string) bool {
	address, _ := netip.ParseAddr(text)
	return subnet.Contains(address) && text != gateway
}
