#!/bin/sh
# Usage: pipeline.sh plan RELEASE.tfvars.json | pipeline.sh apply
#
# Run the two as separate jobs, with an approval between them, and pass
# release.tfplan from the first to the second.
set -eu
terraform=${TERRAFORM:-terraform}
export TF_IN_AUTOMATION=1 TF_INPUT=0

case ${1:-} in
plan)
	# This reads the hosts. A mismatch fails the job here.
	"$terraform" plan -var-file="${2:?name the file that describes the release}" -out=release.tfplan
	;;
apply)
	# This reads them again, and changes nothing unless they are as the plan showed.
	TF_LOG_PROVIDER=INFO "$terraform" apply release.tfplan
	;;
*)
	echo "usage: $0 plan RELEASE.tfvars.json | $0 apply" >&2
	exit 2
	;;
esac
