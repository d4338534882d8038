# The native code under the sanitizers, built by GCC in a folder of its own.
.PHONY: sanitize sanitize-address sanitize-thread

SANITIZED := build/sanitize
# AddressSanitizer covers the three checks that are left out, which double the time to compile.
ADDRESS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=null,object-size,vptr \
	-fno-sanitize-recover=all
# Python is not instrumented, so the runtime is preloaded, with the library whose `throw` it wraps.
ADDRESS_PYTEST = env PYTHONPATH=$(CURDIR)/$(SANITIZED)/lib UBSAN_OPTIONS=print_stacktrace=1 \
	LD_PRELOAD="$(foreach name,libasan.so libstdc++.so,$(shell $(CXX) -print-file-name=$(name)))" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	$(BIN)/python -m pytest -q --capture=sys
RACE_SOURCES := tests/native/races.cpp $(wildcard csrc/common/cpu/*.cpp) \
	csrc/solver/simd/solver.cpp csrc/divergence/simd/kl_matrix.cpp
RACE_OBJECTS := $(RACE_SOURCES:%.cpp=$(SANITIZED)/thread/%.o)

sanitize: sanitize-address sanitize-thread

sanitize-address: $(VENV)/has-test
	INFOBOTTLE_CUDA=0 INFOBOTTLE_WERROR=0 CXXFLAGS="-O1 -g1 $(ADDRESS)" LDFLAGS="$(ADDRESS)" \
		$(BIN)/python setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	$(ADDRESS_PYTEST) -m "kernel and not emulated and not gpu" \
		$$(grep -rl --include='test_*.py' mark.kernel tests) $(ARGS)
	INFOBOTTLE_ISA=baseline $(ADDRESS_PYTEST) tests/embedding/test_capi.py \
		$(wildcard $(addsuffix /test_*_properties.py,tests/solver tests/divergence tests/counting)) \
		-k "not example" $(ARGS)

$(SANITIZED)/thread/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -g1 -fsanitize=thread -fopenmp-simd -DIB_ISA=baseline -Icsrc -MMD -MP \
		-c $< -o $@

$(SANITIZED)/races: $(RACE_OBJECTS)
	$(CXX) -fsanitize=thread -pthread $^ -o $@

# ThreadSanitizer cannot start on kernels that randomise addresses widely, so ask for fixed ones.
sanitize-thread: $(SANITIZED)/races
	TSAN_OPTIONS=halt_on_error=1 $$(setarch -R true 2>/dev/null && echo setarch -R) $<

-include $(RACE_OBJECTS:.o=.d)
