# A benchmark program for tests: priced.sh KERNEL N. Its time varies by up to 0.2% with its process's number.
case "$1 $2" in
  "fast 2") echo mismatch ;;
  "near 3" | "suite broken") echo "<b>out of memory</b>" >&2; exit 1 ;;
  "base 4") echo Unsupported; exit 1 ;;
  "base "*) time=$((100000 * $2)) ;;
  "fast "* | "near 1") time=$((50000 * $2)) ;;
  "near "*) time=$((25000 * $2)) ;;
  "suite terse") time=80000 ;;
  "suite "*) [ "$2" = on ] && time=40000 || time=80000; echo "mul: $((90000 + $$ % 3 * 90)) ns" ;;
  *) time=200000 ;;
esac
echo "Results agree"
echo "add: $((time + $$ % 3 * time / 1000)) ns"
