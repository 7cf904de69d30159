# bowl.sh STAGE A B N prints a time of N * (100 + 10 (A - 3)^2 + 5 (B - 2)^2) us, which is lowest at A = 3 and B = 2.
# Under SPOIL, some cells would win but for a fault: 5 2 is wrong, 6 2 crashes, and 7 2 is wrong from its ninth timing.
# Under LUCKY, the cells 4 2, 8 2 and 9 2 take 1 us in their first eight timings.
start="$1 $2 $3 $4"
echo "$start" >> "$STARTS"
time=$(($4 * (100 + 10 * ($2 - 3) * ($2 - 3) + 5 * ($3 - 2) * ($3 - 2))))
count() { echo >> "$STARTS.$start" && wc -l < "$STARTS.$start"; }
case ${SPOIL:+spoil}${LUCKY:+lucky}-$2-$3 in
    spoil-5-2) time=1; echo mismatch ;;
    spoil-6-2) echo "time: 1 us"; exit 1 ;;
    spoil-7-2) time=1; [ "$(count)" -gt 8 ] && echo mismatch ;;
    lucky-[489]-2) [ "$(count)" -le 8 ] && time=1 ;;
esac
[ -e "$STARTS.hang-after" ] && [ "$(grep -c check "$STARTS")" -gt "$(cat "$STARTS.hang-after")" ] && {
    echo hanging >> "$STARTS"
    exec sleep 600
}
echo "Results agree"
echo "time: $time us"
